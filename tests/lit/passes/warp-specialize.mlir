// Which blocks can be split is rule 5.
// RUN: fusion-opt %s --split-input-file --insert-channels --warp-specialize | FileCheck %s
// RUN: fusion-opt %s --split-input-file --insert-channels --warp-specialize=warp-specialize=false | FileCheck %s --check-prefix=NEVER
// NEVER-NOT: tile.role
// NEVER: roles: none, because the options say warp_specialize=False

// CHECK: "tile.role"
// CHECK: scf.for
// CHECK-NEXT: "tile.acquire"{{.*}}"consumer"
// CHECK-NEXT: "tile.shared_load"
// CHECK-NEXT: "tile.release"{{.*}}"consumer"
// CHECK-NEXT: "tile.store"
// CHECK: {name = "consumer", registers = 216 : i64, threads = 128 : i64}
// CHECK: scf.for
// CHECK-NEXT: "tile.acquire"{{.*}}"producer"
// CHECK-NEXT: "tile.copy_in"
// CHECK-NEXT: "tile.release"{{.*}}"producer"
// CHECK: {elected = true, name = "producer", registers = 40 : i64, threads = 128 : i64}
// CHECK: block = [256], {{.*}} registers = 128
!tile = tensor<4x512xf32, "reg4@1 lane32@1 warp4@1 reg4@0">
"fusion.plan"() ({
  "tile.kernel"() ({
    %zero = "tile.index"() {value = 0} : () -> index
    %trips = "tile.index"() {value = 16} : () -> index
    %one = "tile.index"() {value = 1} : () -> index
    scf.for %trip = %zero to %trips step %one {
      %x = "tile.load"() {buffer = "x", index = "512*i0 + i1", origin = ["4*_trip", 0], engine = "bulk"} : () -> !tile
      "tile.store"(%x) {buffer = "y", index = "512*i0 + i1", origin = ["4*_trip", 0]} : (!tile) -> ()
    } {tile.counter = "_trip"}
    gpu.yield
  }) {name = "each_side_gets_its_own_loop", extents = [64, 512], block = [128], budget = {blocks_per_sm = 2, stages = 3, roles = true}} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [64, 512], strides = [512, 1]},
  {name = "y", role = "result", dtype = "float32", shape = [64, 512], strides = [512, 1]}
]} : () -> ()

// -----

// CHECK-NOT: tile.role
// CHECK: roles: none, because one role is at least as fast
!tile = tensor<4x512xf32, "reg4@1 lane32@1 warp4@1 reg4@0">
"fusion.plan"() ({
  "tile.kernel"() ({
    %zero = "tile.index"() {value = 0} : () -> index
    %trips = "tile.index"() {value = 16} : () -> index
    %one = "tile.index"() {value = 1} : () -> index
    scf.for %trip = %zero to %trips step %one {
      %x = "tile.load"() {buffer = "x", index = "512*i0 + i1", origin = ["4*_trip", 0], engine = "bulk"} : () -> !tile
      "tile.store"(%x) {buffer = "y", index = "512*i0 + i1", origin = ["4*_trip", 0]} : (!tile) -> ()
    } {tile.counter = "_trip"}
    gpu.yield
  }) {name = "the_schedule_chose_one_role", extents = [64, 512], block = [128], budget = {stages = 2}} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [64, 512], strides = [512, 1]},
  {name = "y", role = "result", dtype = "float32", shape = [64, 512], strides = [512, 1]}
]} : () -> ()

// -----

// CHECK-NOT: tile.role
// CHECK: roles: none, because no operand is loaded with TMA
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
  }) {name = "nothing_to_produce", extents = [64, 512], block = [128], budget = {stages = 3, roles = true}} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [64, 512], strides = [512, 1]},
  {name = "y", role = "result", dtype = "float32", shape = [64, 512], strides = [512, 1]}
]} : () -> ()
