// Where TMA is legal, this pass chooses. What is legal is rule 1.
// RUN: fusion-opt %s --split-input-file --select-tma | FileCheck %s
// RUN: fusion-opt %s --split-input-file --select-tma=tma=true | FileCheck %s --check-prefix=ALWAYS
// RUN: fusion-opt %s --split-input-file --select-tma --no-tma | FileCheck %s --check-prefix=NEVER
// NEVER-NOT: engine
// NEVER: reason = "the options say tma=False"
// NEVER-NOT: engine

// CHECK: "tile.load"{{.*}}engine = "bulk"{{.*}}a ring keeps later tiles on their way
// CHECK: "tile.store"{{.*}}TMA is legal, but threads are at least as fast
// ALWAYS: "tile.load"{{.*}}engine = "bulk"
// ALWAYS: "tile.store"{{.*}}engine = "bulk"
!tile = tensor<4x512xf32, "reg4@1 lane32@1 warp4@1 reg4@0">
"fusion.plan"() ({
  "tile.kernel"() ({
    %zero = "tile.index"() {value = 0} : () -> index
    %trips = "tile.index"() {value = 16} : () -> index
    %one = "tile.index"() {value = 1} : () -> index
    scf.for %trip = %zero to %trips step %one {
      %x = "tile.load"() {buffer = "x", index = "512*i0 + i1", origin = ["4*_trip", 0]} : () -> !tile
      "tile.store"(%x) {buffer = "y", index = "512*i0 + i1", origin = ["4*_trip", 0]} : (!tile) -> ()
    } {tile.counter = "_trip"}
    gpu.yield
  }) {name = "a_ring_prefetches_loads", extents = [64, 512], block = [128], budget = {stages = 3, roles = true}} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [64, 512], strides = [512, 1]},
  {name = "y", role = "result", dtype = "float32", shape = [64, 512], strides = [512, 1]}
]} : () -> ()

// -----

// CHECK: "tile.load"{{.*}}TMA is legal, but threads are at least as fast
// Many rows take a tensor map.
// ALWAYS: "tile.load"{{.*}}engine = "tensor"
!tile = tensor<16x512xf32, "reg4@1 lane32@1 warp4@1 reg16@0">
"fusion.plan"() ({
  "tile.kernel"() ({
    %x = "tile.load"() {buffer = "x", index = "512*i0 + i1", origin = ["16*_block", 0]} : () -> !tile
    "tile.store"(%x) {buffer = "y", index = "512*i0 + i1", origin = ["16*_block", 0]} : (!tile) -> ()
    gpu.yield
  }) {name = "one_tile_gains_nothing", extents = [64, 512], block = [128], grid = 4} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [64, 512], strides = [512, 1]},
  {name = "y", role = "result", dtype = "float32", shape = [64, 512], strides = [512, 1]}
]} : () -> ()

// -----

// CHECK: "tile.load"{{.*}}shared memory has no room left
// ALWAYS: "tile.load"{{.*}}shared memory has no room left
!tile = tensor<16x512xf32, "reg4@1 lane32@1 warp4@1 reg16@0">
"fusion.plan"() ({
  "tile.kernel"() ({
    %zero = "tile.index"() {value = 0} : () -> index
    %trips = "tile.index"() {value = 4} : () -> index
    %one = "tile.index"() {value = 1} : () -> index
    scf.for %trip = %zero to %trips step %one {
      %x = "tile.load"() {buffer = "x", index = "512*i0 + i1", origin = ["16*_trip", 0]} : () -> !tile
      "tile.store"(%x) {buffer = "y", index = "512*i0 + i1", origin = ["16*_trip", 0]} : (!tile) -> ()
    } {tile.counter = "_trip"}
    gpu.yield
  }) {name = "a_ring_too_deep", extents = [64, 512], block = [128], budget = {stages = 8, roles = true}} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [64, 512], strides = [512, 1]},
  {name = "y", role = "result", dtype = "float32", shape = [64, 512], strides = [512, 1]}
]} : () -> ()
