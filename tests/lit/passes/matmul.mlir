// RUN: fusion-opt %s --through=lower-to-tile | FileCheck %s --check-prefix=TILE
// RUN: fusion-opt %s --through=warp-specialize | FileCheck %s --check-prefix=HOPPER
// RUN: fusion-opt %s --arch=sm_100a --through=warp-specialize | FileCheck %s --check-prefix=TMEM
// RUN: fusion-opt %s --arch=sm_120a --through=lower-channels | FileCheck %s --check-prefix=SYNC
// RUN: fusion-opt %s --no-tma --through=warp-specialize | FileCheck %s --check-prefix=THREADS

// A loop sums along K, and the epilogue is ordinary tile code on pieces of the sum.
// TILE: %[[SUM:.*]] = scf.for
// TILE-NEXT: %[[A:.*]] = "tile.load"() {buffer = "arg0"
// TILE-NEXT: %[[B:.*]] = "tile.load"() {buffer = "arg1"
// TILE-NEXT: "tile.mma"(%[[A]], %[[B]], {{.*}} unit = "wgmma"
// TILE: %[[PIECE:.*]] = "tile.piece"(%[[SUM]])
// TILE-NEXT: arith.truncf %[[PIECE]]

// A stage is released a step late, and teams hand the tensor cores to each other.
// HOPPER: "tile.acquire"(%[[TURN:.*]]) {side = "producer", step = "_trip + 1"}
// HOPPER-NEXT: scf.for
// HOPPER-NEXT: "tile.acquire"(%[[RING:.*]]) {side = "consumer"
// HOPPER-NEXT: "tile.mma"
// HOPPER-NEXT: "tile.wait_for_mma"() {pending = 1
// HOPPER-NEXT: "tile.release"(%[[RING]]) {after = "waits", {{.*}} where = ["_chunk - 1"]}
// HOPPER-NEXT: "tile.release"(%[[TURN]]) {{.*}} where = ["_chunk - 11"]}
// HOPPER: "tile.wait_for_mma"(%
// HOPPER: "tile.copy_out"
// HOPPER: name = "consumer", registers = 240 : i64, teams = 2
// HOPPER: "tile.copy_in"({{.*}}, %[[RING]]) {blocks = 2
// HOPPER: name = "loader", registers = 24

// TMEM: %[[MEMORY:.*]] = "tile.tensor_memory"() {columns = 512
// TMEM: "tile.piece"(%[[MEMORY]])
// TMEM: "tile.free_tensor_memory"(%[[MEMORY]])
// TMEM: name = "consumer"
// TMEM: name = "loader"
// TMEM: "tile.mma"({{.*}}, %[[MEMORY]]) {{.*}} unit = "tcgen05"
// TMEM-NEXT: "tile.release"({{.*}}) {after = "products", side = "consumer"
// TMEM: "tile.release"({{.*}}) {after = "products", side = "producer"
// TMEM: name = "multiplier"

// Threads read the stage, so a fence comes before its refill.
// SYNC: "tile.mma"{{.*}} unit = "mma.sync"
// SYNC-NEXT: "tile.fence"
// SYNC-NEXT: "tile.arrive"

// THREADS-NOT: tile.copy_in
// THREADS: "tile.mma"(%{{.*}}, %{{.*}}, %{{.*}}) {{.*}} : (memref<{{.*}}swizzle = {span = 128
// THREADS: "tile.acquire"({{.*}}) {side = "producer"
// THREADS-NEXT: "tile.shared_store"
// THREADS-NEXT: "tile.shared_store"
// THREADS-NEXT: "tile.release"({{.*}}) {after = "accesses", side = "producer"
// THREADS: {name = "loader", threads = 128
func.func @product(%a: tensor<16384x768xbf16>, %b: tensor<768x3072xbf16>) -> tensor<16384x3072xbf16> {
  %sum = "fusion.matmul"(%a, %b) : (tensor<16384x768xbf16>, tensor<768x3072xbf16>) -> tensor<16384x3072xf32>
  %rounded = arith.truncf %sum : tensor<16384x3072xf32> to tensor<16384x3072xbf16>
  return %rounded : tensor<16384x3072xbf16>
}
