#include <sys/resource.h>
#include <zip.h>

#include <csignal>

#include "sim/formats/archive.h"
#include "sim/formats/csv.h"
#include "sim/formats/json.h"
#include "sim/formats/json_editor.h"
#include "sim/formats/json_writer.h"
#include "sim/formats/npy.h"
#include "tests/sim/scratch_folder.h"

namespace tpusim {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

Bytes BytesOf(absl::string_view text) {
  Bytes bytes{AllocateBuffer(std::ssize(text)), std::ssize(text)};
  std::ranges::copy(text, reinterpret_cast<char*>(bytes.buffer.get()));
  return bytes;
}

std::string Npy(const std::string& literal, const std::string& data, char version = 1) {
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(literal.size());
  return "\x93NUMPY"s + version + '\0' + length + literal + data;
}

std::string Shown(const absl::StatusOr<Tensor>& tensor) {
  if (!tensor.ok()) return tensor.status().ToString();
  return tensor->shape().ToString() + " " + NestedText(*tensor, "[]");
}

TEST(Npy, ReadsEveryVersionByteOrderAndOrder) {
  for (char version : {'\1', '\2', '\3'}) {
    EXPECT_EQ(Shown(ParseNpy(BytesOf(Npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3)}",
                                         "\0\1\0\2\0\3\0\4\0\5\1\0"s, version)))),
              "s16[2,3] [[1, 3, 5], [2, 4, 256]]");
  }
  EXPECT_EQ(Shown(ParseNpy(
                BytesOf(Npy("{'shape': (), 'fortran_order': False, 'descr': '|V2'}", "\xC0\x3F")))),
            "bf16[] 1.5");
  EXPECT_EQ(Shown(ParseNpy(BytesOf(Npy("{'shape': (), 'fortran_order': False, 'descr': '>c8'}",
                                       "\x3F\xC0\0\0\xC0\0\0\0"s)))),
            "c64[] 1.5-2j");
  EXPECT_EQ(Shown(ParseNpy(
                BytesOf(Npy("{'shape': (), 'fortran_order': False, 'descr': '<f1'}", "\x3E")))),
            "f8e5m2[] 1.5");
}

TEST(Npy, ReadsBackEveryType) {
  for (DType type : kAllTypes) {
    for (const Ints& dims : {Ints{2}, Ints{1, 2}}) {
      ASSERT_OK_AND_ASSIGN(const Tensor tensor, Tensor::FromNumbers({type, dims}, {1.0, 0.0}));
      const std::string header = NpyHeader(tensor.shape());
      EXPECT_EQ(header.size() % 64, 0);
      EXPECT_EQ(Shown(ParseNpy(BytesOf(absl::StrCat(header, tensor.bytes())), type)),
                Shown(tensor));
    }
  }
}

TEST(Npy, RefusesWhatItCannotRead) {
  const auto parse = [](const std::string& type, const std::string& shape,
                        const std::string& data) {
    return ParseNpy(BytesOf(
        Npy("{'descr': " + type + ", 'fortran_order': False, 'shape': " + shape + "}", data)));
  };
  ExpectError(parse("'<f4'", "(1000000, 1000000)", "abcd"), {"cut short", "4000000000000"});
  ExpectError(parse("'<f4'", "(-1,)", ""), {"negative"});
  ExpectError(parse("'|O'", "(1,)", ""), {"pickled"});
  ExpectError(parse("'<c32'", "(1,)", ""), {"c32"});
  ExpectError(parse("'<V1'", "(1,)", "a"), {"does not say of which type", "'dtype'"});
  ExpectError(parse("[('a', '<f4')]", "(1,)", ""), {"structured"});
  ExpectError(parse("'|b1'", "(1,)", "\2"), {"neither 0 nor 1"});
  const std::string whole = NpyHeader({DType::kU8, {1}}) + "a";
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_FALSE(ParseNpy(BytesOf(whole.substr(0, size))).ok()) << size;
  }
}

TEST(Safetensors, ChecksItsHeaderAgainstTheFile) {
  const std::string header = R"({"a": {"dtype": "I16", "shape": [2], "data_offsets": [1, 5]},
    "far": {"dtype": "U8", "shape": [9], "data_offsets": [0, 9]},
    "odd": {"dtype": "F32", "shape": [2], "data_offsets": [0, 4]}})";
  const std::string file =
      static_cast<char>(header.size()) + std::string(7, '\0') + header + "_\7\0\xFF\xFF"s;
  ASSERT_OK_AND_ASSIGN(const auto archive, OpenSafetensors(BytesOf(file)));
  EXPECT_EQ(Shown(archive->Read("a", {})), "s16[2] [7, -1]");
  ExpectError(archive->Read("far", {}), {"far", "cut short"});
  ExpectError(archive->Read("odd", {}), {"odd", "8 bytes"});
  ExpectError(archive->Read("fur", {}), {"did you mean 'far'"});
  ExpectError(OpenSafetensors(BytesOf(file.substr(0, 20))), {"cut short"});
}

TEST(Safetensors, HasItsOwnNamesForSmallFloatsAndPacksF4) {
  const std::string header = R"({"a": {"dtype": "F4", "shape": [4], "data_offsets": [0, 2]},
    "b": {"dtype": "F8_E4M3", "shape": [1], "data_offsets": [2, 3]},
    "c": {"dtype": "F8_E5M2", "shape": [1], "data_offsets": [2, 3]}})";
  const std::string file =
      static_cast<char>(header.size()) + std::string(7, '\0') + header + "\x21\xF3\x7E";
  ASSERT_OK_AND_ASSIGN(const auto archive, OpenSafetensors(BytesOf(file)));
  EXPECT_EQ(Shown(archive->Read("a", {})), "f4e2m1fn[4] [0.5, 1, 1.5, -6]");
  EXPECT_EQ(Shown(archive->Read("b", {})), "f8e4m3fn[1] [448]");
  EXPECT_EQ(Shown(archive->Read("c", {})), "f8e5m2[1] [nan]");
}

using Files = ScratchFolder;

TEST_F(Files, CompressedNpzIsReadWithinTheMemoryLimit) {
  const std::string member = NpyHeader({DType::kU8, {5000}}) + std::string(5000, '\3');
  zip_t* zip = zip_open(Path("a.npz").c_str(), ZIP_CREATE, nullptr);
  zip_file_add(zip, "x.npy", zip_source_buffer(zip, member.data(), member.size(), 0), 0);
  ASSERT_EQ(zip_close(zip), 0);
  ASSERT_OK_AND_ASSIGN(const Bytes file, ReadBytes(Path("a.npz")));
  EXPECT_LT(file.size, 1000);
  EXPECT_EQ(OpenNpz(file, 1 << 20).value()->Read("x", {}).value().bytes(), std::string(5000, '\3'));
  ExpectError(OpenNpz(file, 1000).value()->Read("x", {}), {"--max-memory"});
  ExpectError(OpenNpz({file.buffer, file.size / 2}, 1 << 20), {"cut short"});
}

TEST_F(Files, AnUnfinishedWriteLeavesTheOldFile) {
  Write("a", "old");
  AtomicFile::Create(Path("a")).value().Write("new");
  EXPECT_EQ(Read("a"), "old");

  rlimit usual = {};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit full = {.rlim_cur = 10, .rlim_max = usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &full);
  const absl::Status status = WriteFile(Path("a"), std::string(100, 'x'));
  setrlimit(RLIMIT_FSIZE, &usual);
  ExpectError(status, {"cannot write"});
  EXPECT_EQ(Read("a"), "old");
  EXPECT_THAT(Listing(), ElementsAre("a"));
}

TEST_F(Files, AWriteKeepsLinksAndPermissions) {
  namespace fs = std::filesystem;
  fs::permissions(Write("a", "old"), fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("a", Path("link"));
  Write("link", "new");
  EXPECT_EQ(Read("a"), "new");
  EXPECT_EQ(fs::status(Path("a")).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Files, AWriteFollowsALinkToNoFile) {
  std::filesystem::create_symlink("a", Path("link"));
  Write("link", "new");
  EXPECT_EQ(Read("a"), "new");
}

TEST_F(Files, Utf16IsReadAndWhatIsNoTextIsRefused) {
  EXPECT_EQ(ReadText(Write("little", "\xFF\xFE\xE9\0"s)).value(), "\uFEFFé");
  EXPECT_EQ(ReadText(Write("big", "\xFE\xFF\0\xE9"s)).value(), "\uFEFFé");
  ExpectError(ReadText(Write("odd", "\xFF\xFE{\0}"s)), {"byte 4", "UTF-16"});
  ExpectError(ReadText(Path("")), {"folder"});
  ExpectError(ReadText(Path("big\0ger"s)), {"zero byte"});
}

TEST(Csv, CommentsAndTitlesAreNotData) {
  for (const char* text : {"# by \"me\", today\nid,tokens\n1,128\n# 5,9\n#2,7\n",
                           "# tokens,id\n128,1\n7,2\n", "Tokens\nid,tokens\n1,128\n2,7\n"}) {
    EXPECT_THAT(ParseLengths(text, "tokens").value(), ElementsAre(128, 7)) << text;
  }
  for (const char* text : {"# one, two\n128\n# three\n7\n", "Prompts\ntokens\n128\n7\n"}) {
    EXPECT_THAT(ParseLengths(text, "").value(), ElementsAre(128, 7)) << text;
  }
}

TEST(Csv, ABadFirstLengthIsNotTakenForTheHeader) {
  for (const std::string cell : {"NaN", "#DIV/0!", "about 9"}) {
    ExpectError(ParseLengths("tokens\n" + cell + "\n7\n", ""), {"line 2", cell});
  }
  ExpectError(ParseLengths("NaN\n7\n", ""), {"line 1", "NaN"});
  ExpectError(ParseLengths("Tokens,TOKENS\n1,2\n", "tokens"), {"two columns"});
}

TEST(Json, AStreamedListTakesNoMemory) {
  std::string text = R"({"before": [{}], "items": [{"n": 0})";
  for (int i = 1; i < 1000; ++i) absl::StrAppend(&text, R"(, {"n": )", i, "}");
  text += R"(], "after": 1})";
  int64_t sum = 0;
  const auto add = [&](const Json& item) {
    sum += item.GetInt("n", 0).value();
    return absl::OkStatus();
  };
  ASSERT_OK_AND_ASSIGN(
      const Json root,
      Json::Parse(BytesOf(text), {.max_memory = 4096, .streamed_list = "items", .visit = add}));
  EXPECT_EQ(sum, 499'500);
  EXPECT_EQ(root.Get("before")->Items()->size(), 1);
  EXPECT_EQ(root.GetInt("after", 0).value(), 1);
  ExpectError(Json::Parse(BytesOf(text), {.max_memory = 4096}), {"--max-memory"});
}

TEST(Json, TakesCommentsAndAByteOrderMark) {
  ASSERT_OK_AND_ASSIGN(const Json json, Json::Parse("\xEF\xBB\xBF// a\r\n{\"n\": /* b */ 128.0}"));
  EXPECT_EQ(json.GetInt("n", 0).value(), 128);
  ExpectError(json.GetInt("n", 0, 100), {"n: 128 is above the limit of 100"});
  ExpectError(json.CheckKeys({"mm", "nn"}), {"unknown key 'n'", "'nn'"});
}

TEST(Json, ErrorsGiveLineAndColumn) {
  ExpectError(Json::Parse("{\n  \"a\": @}"), {"line 2, column 8"});
  ExpectError(Json::Parse("{\"a\": 1,\n\"a\": 2}"), {"line 2", "'a' is repeated"});
  ExpectError(Json::Parse(std::string(100000, '[')), {"limit of 256"});
  ExpectError(Json::Parse("[-Infinity]"), {"\"-inf\""});
  ExpectError(Json::Parse("[1,\n]"), {"line 2", "comma"});
  ExpectError(Json::Parse(""), {"line 1"});
}

TEST(Json, EditsLeaveEveryOtherByte) {
  const JsonEdits edits = {{{"a", "1"}, "20"}, {{"a", "2"}, "[]"}, {{"b", "c"}, "null"}};
  EXPECT_EQ(EditJson("{\"a\": [1, /* [, */ 2,[3, 4]], // \"b\"\r\n \"b\": {\"c\" : \"x\"}}", edits)
                .value(),
            "{\"a\": [1, /* [, */ 20,[]], // \"b\"\r\n \"b\": {\"c\" : null}}");
}

TEST(Json, AnEditKeepsTheCommentsInsideTheOldValue) {
  EXPECT_EQ(EditJson("[[1, // one\r\n  \"\\\"//\" /* two */ ]]", {{{"0"}, "3"}}).value(),
            "[// one\r\n  /* two */ 3]");
}

TEST(JsonWriter, NumbersReadBackInTheirType) {
  const Tensor floats =
      Tensor::FromNumbers({DType::kF32, {4}}, {0.1, -0.0, HUGE_VAL, std::nan("")}).value();
  EXPECT_EQ(JsonWriter().Array(floats).Take(),
            R"({"dtype": "f32", "shape": [4], "data": [0.1, -0.0, "inf", "nan"]})");
  EXPECT_EQ(JsonWriter().Element(~uint64_t{0}, DType::kU64).Take(), "18446744073709551615");
}

TEST(Names, StayText) {
  EXPECT_EQ(PercentEncoded("../a b:0"), "%2E.%2Fa%20b%3A0");
  EXPECT_EQ(Printable("é\x1b[0m\xC2\x9B\xFF"), "é\\x1b[0m\\xc2\\x9b\\xff");
}

}  // namespace
}  // namespace tpusim
