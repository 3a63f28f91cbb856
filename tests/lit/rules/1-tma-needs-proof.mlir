// Rule 1: an operand uses TMA only if that is proved legal when compiling. Nothing raises.
// RUN: fusion-opt %s --tma --through=select-tma | FileCheck %s

// CHECK-LABEL: _dense_0"
// CHECK-SAME: read arg0: TMA
// CHECK-SAME: write out0: TMA
func.func @dense(%x: tensor<512x1024xf32>) -> tensor<512x1024xf32> {
  %y = arith.negf %x : tensor<512x1024xf32>
  return %y : tensor<512x1024xf32>
}

// CHECK-LABEL: _padded_rows_0"
// CHECK-SAME: read arg0: TMA
func.func @padded_rows(%x: tensor<512x1024xf32> {fusion.strides = [1028, 1]}) -> tensor<512x1024xf32> {
  %y = arith.negf %x : tensor<512x1024xf32>
  return %y : tensor<512x1024xf32>
}

// The example stride is 1, which proves nothing. The result keeps TMA.
// CHECK-LABEL: _unknown_inner_stride_0"
// CHECK-SAME: read arg0: threads, because its inner stride is unknown when compiling
// CHECK-SAME: write out0: TMA
func.func @unknown_inner_stride(%x: tensor<512x1024xf32> {fusion.strides = [1024, "s"]}) -> tensor<512x1024xf32> {
  %y = arith.negf %x : tensor<512x1024xf32>
  return %y : tensor<512x1024xf32>
}

// CHECK-LABEL: _unknown_pitch_0"
// CHECK-SAME: read arg0: threads, because its row pitch or start is unknown
func.func @unknown_pitch(%x: tensor<512x1024xf32> {fusion.strides = ["s", 1]}) -> tensor<512x1024xf32> {
  %y = arith.negf %x : tensor<512x1024xf32>
  return %y : tensor<512x1024xf32>
}

// CHECK-LABEL: _every_second_column_0"
// CHECK-SAME: read arg0: threads, because its inner stride is 2, not 1
func.func @every_second_column(%x: tensor<512x1024xf32> {fusion.strides = [4096, 2]}) -> tensor<512x1024xf32> {
  %y = arith.negf %x : tensor<512x1024xf32>
  return %y : tensor<512x1024xf32>
}

// CHECK-LABEL: _odd_pitch_0"
// CHECK-SAME: read arg0: threads, because row pitch 1493 is not a multiple of 16 bytes
func.func @odd_pitch(%x: tensor<512x1024xf32> {fusion.strides = [1493, 1]}) -> tensor<512x1024xf32> {
  %y = arith.negf %x : tensor<512x1024xf32>
  return %y : tensor<512x1024xf32>
}

// CHECK-LABEL: _unaligned_0"
// CHECK-SAME: read arg0: threads, because it is not known to start on a multiple of 16 bytes
func.func @unaligned(%x: tensor<512x1024xf32> {fusion.align = 8}) -> tensor<512x1024xf32> {
  %y = arith.negf %x : tensor<512x1024xf32>
  return %y : tensor<512x1024xf32>
}

// CHECK-LABEL: _overlapping_rows_0"
// CHECK-SAME: read arg0: threads, because its rows overlap or run backwards
func.func @overlapping_rows(%x: tensor<512x1024xf32> {fusion.strides = [512, 1]}) -> tensor<512x1024xf32> {
  %y = arith.negf %x : tensor<512x1024xf32>
  return %y : tensor<512x1024xf32>
}

// CHECK-LABEL: _zero_dimensional_0"
// CHECK-SAME: read arg0: threads, because it is a single element
func.func @zero_dimensional(%x: tensor<f32>) -> tensor<f32> {
  %y = arith.negf %x : tensor<f32>
  return %y : tensor<f32>
}

// CHECK-LABEL: _all_broadcast_0"
// CHECK-SAME: read arg0: threads, because it is a single element
// CHECK-SAME: write out0: TMA
func.func @all_broadcast(%x: tensor<512x1024xf32> {fusion.strides = [0, 0]}) -> tensor<512x1024xf32> {
  %y = arith.negf %x : tensor<512x1024xf32>
  return %y : tensor<512x1024xf32>
}

// CHECK-LABEL: _inner_broadcast_0"
// CHECK-SAME: read arg0: threads, because its inner stride is 4, not 1
func.func @inner_broadcast(%x: tensor<512x1024xf32> {fusion.strides = [4, 0]}) -> tensor<512x1024xf32> {
  %y = arith.negf %x : tensor<512x1024xf32>
  return %y : tensor<512x1024xf32>
}

// CHECK-LABEL: _outer_broadcast_0"
// CHECK-SAME: read arg0: TMA
func.func @outer_broadcast(%x: tensor<512x1024xf32> {fusion.strides = [0, 1]}) -> tensor<512x1024xf32> {
  %y = arith.negf %x : tensor<512x1024xf32>
  return %y : tensor<512x1024xf32>
}

// The stride of an axis of extent 1 means nothing.
// CHECK-LABEL: _extent_one_0"
// CHECK-SAME: read arg0: TMA
func.func @extent_one(%x: tensor<512x1024x1xf32> {fusion.strides = [1024, 1, "s"]}) -> tensor<512x1024x1xf32> {
  %y = arith.negf %x : tensor<512x1024x1xf32>
  return %y : tensor<512x1024x1xf32>
}

// CHECK-LABEL: _six_strided_axes_0"
// CHECK-SAME: read arg0: threads, because it has 6 strided axes
func.func @six_strided_axes(%x: tensor<2x2x2x2x16x64xf32> {fusion.strides = [131072, 32768, 8192, 2048, 68, 1]}) -> tensor<2x2x2x2x16x64xf32> {
  %y = arith.negf %x : tensor<2x2x2x2x16x64xf32>
  return %y : tensor<2x2x2x2x16x64xf32>
}

// CHECK-LABEL: _rows_that_end_early_0"
// CHECK-SAME: read arg0: TMA
// CHECK-SAME: write arg1: threads, because its rows do not end on 16 bytes
func.func @rows_that_end_early(%x: tensor<512x466xf32> {fusion.strides = [512, 1]}, %out: tensor<512x512xf32>) {
  %part = "fusion.slice"(%out) {starts = [0, 0], steps = [1, 1]} : (tensor<512x512xf32>) -> tensor<512x466xf32>
  "fusion.store"(%x, %part) : (tensor<512x466xf32>, tensor<512x466xf32>) -> ()
  return
}

// CHECK-LABEL: _gathered_0"
// CHECK-SAME: read arg0: threads, because its addresses come from data
func.func @gathered(%x: tensor<512x1024xf32>, %at: tensor<512x1024xi64>) -> tensor<512x1024xf32> {
  %y = "fusion.gather"(%x, %at) {axis = 1} : (tensor<512x1024xf32>, tensor<512x1024xi64>) -> tensor<512x1024xf32>
  return %y : tensor<512x1024xf32>
}

// The same holds in every kind of kernel: of two operands, one loses TMA.

// CHECK-LABEL: _inner_reduction_0"
// CHECK-SAME: read arg0: TMA
// CHECK-SAME: read arg1: threads, because its inner stride is unknown
func.func @inner_reduction(%x: tensor<512x1024xf32>, %y: tensor<512x1024xf32> {fusion.strides = [1024, "s"]}) -> tensor<512xf32> {
  %sum = arith.addf %x, %y : tensor<512x1024xf32>
  %z = "fusion.reduce"(%sum) {kind = "sum", axes = [1]} : (tensor<512x1024xf32>) -> tensor<512xf32>
  return %z : tensor<512xf32>
}

// CHECK-LABEL: _outer_reduction_0"
// CHECK-SAME: read arg0: TMA
// CHECK-SAME: read arg1: threads, because its inner stride is unknown
func.func @outer_reduction(%x: tensor<512x1024xf32>, %y: tensor<512x1024xf32> {fusion.strides = [1024, "s"]}) -> tensor<1024xf32> {
  %sum = arith.addf %x, %y : tensor<512x1024xf32>
  %z = "fusion.reduce"(%sum) {kind = "sum", axes = [0]} : (tensor<512x1024xf32>) -> tensor<1024xf32>
  return %z : tensor<1024xf32>
}

// CHECK-LABEL: _transpose_0"
// CHECK-SAME: read arg0: TMA
// CHECK-SAME: read arg1: threads, because its inner stride is unknown
func.func @transpose(%x: tensor<512x1024xf32>, %y: tensor<512x1024xf32> {fusion.strides = [1024, "s"]}) -> tensor<1024x512xf32> {
  %sum = arith.addf %x, %y : tensor<512x1024xf32>
  %z = "fusion.permute"(%sum) {order = [1, 0]} : (tensor<512x1024xf32>) -> tensor<1024x512xf32>
  return %z : tensor<1024x512xf32>
}
