// Draws each canvas from the JSON in its data-chart attribute; see ChartJson in report.cc.
const theme = (name) => getComputedStyle(document.body).getPropertyValue(name).trim();
const colours = [theme("--real"), "#e8912d", "#2aa78b", "#9467d8"];

function scaled(value, base, units) {
  let unit = 0;
  for (; Math.abs(value) >= base && unit + 1 < units.length; ++unit) value /= base;
  return value === 0 ? "0" : `${+value.toPrecision(3)} ${units[unit]}`;
}

const formats = {
  count: (value) => value.toLocaleString("en"),
  fraction: (value) => `${+(100 * value).toFixed(1)}%`,
  seconds: (value) => scaled(value * 1e9, 1000, ["ns", "µs", "ms", "s"]),
  bytes: (value) => scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]),
};

function valueAxis(spec, name) {
  const { title, unit } = spec[name];
  const marked = spec.marks.filter((mark) => mark.axis === name).map((mark) => mark.at);
  const max = Math.max(0, ...marked, ...spec.series.flatMap((series) => series[name]));
  // A last tick that is not a whole step from its neighbour would run into it.
  const crowded = (index, all) =>
    index > 1 && all[index].value - all[index - 1].value < 0.9 * (all[1].value - all[0].value);
  const callback = (value, index, all) => (crowded(index, all) ? "" : formats[unit](value));
  const ticks = { callback, maxTicksLimit: 9, maxRotation: 0 };
  if (unit === "count") ticks.precision = 0;
  if (unit === "bytes" && max > 0) ticks.stepSize = 2 ** Math.ceil(Math.log2(max / 6));
  return {
    type: "linear",
    bounds: name === "x" ? "data" : "ticks",
    beginAtZero: name === "y" || spec.kind !== "line",
    suggestedMax: max,
    stacked: spec.kind === "bars",
    title: { display: title !== "", text: title },
    ticks,
  };
}

function dataset(spec, series, index) {
  const colour = colours[index % colours.length];
  const common = { label: series.name, borderColor: colour, backgroundColor: colour };
  if (spec.kind === "bars") return { ...common, data: series.y, maxBarThickness: 22 };
  const filled = spec.kind === "steps" && !series.dots;
  return {
    ...common,
    data: series.x.map((x, i) => ({ x, y: series.y[i] })),
    order: -index,
    clip: false,
    showLine: !series.dots,
    stepped: filled,
    fill: filled,
    backgroundColor: filled ? `${colour}44` : colour,
    borderWidth: 1.5,
    pointRadius: series.dots ? 4 : !filled && series.x.length <= 64 ? 2 : 0,
  };
}

function drawMarks({ ctx, chartArea: area, scales }, marks) {
  ctx.save();
  ctx.strokeStyle = ctx.fillStyle = theme("--bad");
  ctx.font = "11px system-ui, sans-serif";
  ctx.textAlign = "right";
  ctx.setLineDash([4, 3]);
  marks.forEach((mark, index) => {
    const at = scales[mark.axis].getPixelForValue(mark.at);
    const upright = mark.axis === "x";
    ctx.beginPath();
    ctx.moveTo(upright ? at : area.left, upright ? area.top : at);
    ctx.lineTo(upright ? at : area.right, upright ? area.bottom : at);
    ctx.stroke();
    const y = upright ? area.top + 12 * (1 + (index % 3)) : at + 13;
    ctx.fillText(mark.label, (upright ? at : area.right) - 3, y);
  });
  ctx.restore();
}

function draw(canvas) {
  const spec = JSON.parse(canvas.dataset.chart);
  const bars = spec.kind === "bars";
  const categories = { stacked: true, grid: { display: false }, ticks: { autoSkip: false } };
  const format = (name, item) => formats[spec[name].unit](item.parsed[name]);
  new Chart(canvas, {
    type: bars ? "bar" : "line",
    data: {
      labels: bars ? spec.labels : undefined,
      datasets: spec.series.map((series, index) => dataset(spec, series, index)),
    },
    plugins: [{ id: "marks", afterDatasetsDraw: (chart) => drawMarks(chart, spec.marks) }],
    options: {
      animation: false,
      layout: { padding: { right: 14 } },
      maintainAspectRatio: false,
      indexAxis: bars ? "y" : "x",
      interaction: { mode: "nearest", axis: bars ? "y" : "x", intersect: bars },
      scales: { x: valueAxis(spec, "x"), y: bars ? categories : valueAxis(spec, "y") },
      plugins: {
        legend: { display: spec.series.length > 1, reverse: !bars, labels: { boxWidth: 12 } },
        tooltip: {
          callbacks: {
            title: ([item]) => (bars ? item.label : `${spec.x.title} ${format("x", item)}`),
            label: (item) => `${item.dataset.label}: ${format(bars ? "x" : "y", item)}`,
          },
        },
      },
    },
  });
}

Chart.defaults.color = theme("--dim");
Chart.defaults.borderColor = theme("--line");
Chart.defaults.font.family = "system-ui, sans-serif";
document.querySelectorAll("canvas[data-chart]").forEach(draw);
