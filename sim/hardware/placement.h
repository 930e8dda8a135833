// Lays the axes of a mesh on the chips of a slice, by the rules of JAX's `mesh_utils`.
//
// The mesh (16, 4) on 4x4x4 chips gives its last axis one whole ring of 4, and its first axis the
// other two. On 4x4x8 chips row-major order would give the last axis half a ring, and leave the
// other axis every fourth chip of it.
#pragma once

#include "sim/hardware/slice.h"

namespace tpusim {

// The slice's device for each position of the mesh, row-major. The mesh must fill the slice.
Ints PlaceMesh(IntSpan mesh, const Slice& slice);

}  // namespace tpusim
