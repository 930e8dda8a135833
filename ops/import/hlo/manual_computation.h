#pragma once

#include "ops/ir/module.h"

namespace tpusim {

// Whether a custom call marks the way into or out of a shard_map.
bool IsShardMapBoundary(absl::string_view target);

// JAX lowers shard_map and pmap to an entry on whole arrays, around a call on local ones. This
// makes the entry one replica's program: its parameters and results are the local arrays. `meshes`
// is the module's frontend_attributes, and each boundary has its own in `backend_config`.
absl::Status LocalizeEntry(Module& module, absl::string_view meshes);

}  // namespace tpusim
