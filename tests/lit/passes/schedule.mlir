// These check what any good schedule has, and leave the figures to the cost model.
// RUN: fusion-opt %s --through=schedule | FileCheck %s
// RUN: fusion-opt %s --through=schedule --tma --warp-specialize | FileCheck %s --check-prefix=ROLES
// RUN: fusion-opt %s --through=schedule --no-tma | FileCheck %s --check-prefix=PLAIN
// ROLES: roles = true, stages = {{[1-9]}}
// PLAIN-NOT: {{roles = true|stages =}}

// CHECK: the reduced axis i1 stays on chip in one block
// CHECK-LABEL: function = "a_short_row_fits_a_block"
func.func @a_short_row_fits_a_block(%x: tensor<16384x1024xf32>) -> tensor<16384x1024xf32> {
  %max = "fusion.reduce"(%x) {kind = "max", axes = [1]} : (tensor<16384x1024xf32>) -> tensor<16384xf32>
  %column = "fusion.reshape"(%max) : (tensor<16384xf32>) -> tensor<16384x1xf32>
  %spread = "fusion.broadcast"(%column) : (tensor<16384x1xf32>) -> tensor<16384x1024xf32>
  %y = arith.subf %x, %spread : tensor<16384x1024xf32>
  return %y : tensor<16384x1024xf32>
}

// CHECK: the reduced axis i1 stays on chip in a cluster of
// CHECK-LABEL: function = "a_long_row_spans_a_cluster"
func.func @a_long_row_spans_a_cluster(%x: tensor<2048x131072xf32>) -> tensor<2048x131072xf32> {
  %max = "fusion.reduce"(%x) {kind = "max", axes = [1]} : (tensor<2048x131072xf32>) -> tensor<2048xf32>
  %column = "fusion.reshape"(%max) : (tensor<2048xf32>) -> tensor<2048x1xf32>
  %spread = "fusion.broadcast"(%column) : (tensor<2048x1xf32>) -> tensor<2048x131072xf32>
  %y = arith.subf %x, %spread : tensor<2048x131072xf32>
  return %y : tensor<2048x131072xf32>
}

// CHECK: rows start off a vector's edge, so each has a head and a tail
// CHECK-LABEL: function = "odd_rows_keep_their_vectors"
func.func @odd_rows_keep_their_vectors(%x: tensor<4096x50257xf32>) -> tensor<4096x50257xf32> {
  %max = "fusion.reduce"(%x) {kind = "max", axes = [1]} : (tensor<4096x50257xf32>) -> tensor<4096xf32>
  %column = "fusion.reshape"(%max) : (tensor<4096xf32>) -> tensor<4096x1xf32>
  %spread = "fusion.broadcast"(%column) : (tensor<4096x1xf32>) -> tensor<4096x50257xf32>
  %y = arith.subf %x, %spread : tensor<4096x50257xf32>
  return %y : tensor<4096x50257xf32>
}

// CHECK: "fusion.fold"{{.*}}partial = true
// CHECK: finishes the partial results of {{.*}} in a fixed order
// CHECK-LABEL: function = "long_columns_are_summed_in_parts"
func.func @long_columns_are_summed_in_parts(%x: tensor<1048576x64xf32>) -> tensor<64xf32> {
  %y = "fusion.reduce"(%x) {kind = "sum", axes = [0]} : (tensor<1048576x64xf32>) -> tensor<64xf32>
  return %y : tensor<64xf32>
}

// CHECK: cross = "reg{{.*}} layout = "reg
// CHECK-LABEL: function = "a_transpose_has_two_layouts"
func.func @a_transpose_has_two_layouts(%x: tensor<2048x2048xf32>) -> tensor<2048x2048xf32> {
  %y = "fusion.permute"(%x) {order = [1, 0]} : (tensor<2048x2048xf32>) -> tensor<2048x2048xf32>
  return %y : tensor<2048x2048xf32>
}

// CHECK-LABEL: function = "what_is_assumed_of_a_symbol_is_guarded"
// CHECK-SAME: guards = [{{.*}}"rows - {{[0-9]+}}"
func.func @what_is_assumed_of_a_symbol_is_guarded(%x: tensor<?x64xf32, "rows">) -> tensor<?x64xf32, "rows"> {
  %y = arith.negf %x : tensor<?x64xf32, "rows">
  return %y : tensor<?x64xf32, "rows">
}
