// A stored file of format 1 that uses every operation and attribute. Never edit the IR: it must
// keep opening, and keep its meaning (see test_format.py).
// RUN: fusion-opt %s | fusion-opt | FileCheck %s
// CHECK: fusion.version = 1
// CHECK: func.func @everything
// CHECK-SAME: {fusion.align = 4 : i64, fusion.strides = ["pitch", 1]}
// CHECK-SAME: {fusion.by_value, fusion.unsigned}
// CHECK: "fusion.store"
module attributes {fusion.version = 1, fusion.target = "sm_90a", fusion.options = {tma = false}} {
  func.func @everything(
      %x: tensor<?x4xf32, "n">,
      %w: tensor<4x2xf32> {fusion.strides = ["pitch", 1], fusion.align = 4},
      %bias: tensor<i8> {fusion.by_value, fusion.unsigned},
      %out: tensor<2x4xf32> {fusion.overlaps = [1]})
      -> (tensor<?x5xbf16, "n"> {fusion.strides = [1, "n"]}, tensor<?xi32, "n"> {fusion.unsigned})
      attributes {fusion.symbols = {n = 3, pitch = 2}} {
    %product = "fusion.matmul"(%x, %w) : (tensor<?x4xf32, "n">, tensor<4x2xf32>) -> tensor<?x2xf32, "n">
    %joined = "fusion.concat"(%x, %product) {axis = 1} : (tensor<?x4xf32, "n">, tensor<?x2xf32, "n">) -> tensor<?x6xf32, "n">
    %odd = "fusion.iota"() {index = "2*d1 + 1"} : () -> tensor<?x3xi64, "n">
    %picked = "fusion.gather"(%joined, %odd) {axis = 1} : (tensor<?x6xf32, "n">, tensor<?x3xi64, "n">) -> tensor<?x3xf32, "n">
    %flipped = "fusion.slice"(%picked) {starts = [0, 2], steps = [1, -1]} : (tensor<?x3xf32, "n">) -> tensor<?x3xf32, "n">
    %fill = arith.constant dense<-1.0> : tensor<f32>
    %padded = "fusion.pad"(%flipped, %fill) {lows = [0, 1]} : (tensor<?x3xf32, "n">, tensor<f32>) -> tensor<?x5xf32, "n">
    %number = arith.uitofp %bias : tensor<i8> to tensor<f32>
    %one = "fusion.reshape"(%number) : (tensor<f32>) -> tensor<1x1xf32>
    %spread = "fusion.broadcast"(%one) : (tensor<1x1xf32>) -> tensor<?x5xf32, "n">
    %sum = arith.addf %padded, %spread : tensor<?x5xf32, "n">
    %rounded = arith.truncf %sum : tensor<?x5xf32, "n"> to tensor<?x5xbf16, "n">
    %above = arith.cmpf ogt, %sum, %spread : tensor<?x5xf32, "n">
    %ones = arith.extui %above : tensor<?x5xi1, "n"> to tensor<?x5xi32, "n">
    %count = "fusion.reduce"(%ones) {kind = "sum", axes = [1]} : (tensor<?x5xi32, "n">) -> tensor<?xi32, "n">
    %absolute = math.absf %w : tensor<4x2xf32>
    %target = "fusion.permute"(%out) {order = [1, 0]} : (tensor<2x4xf32>) -> tensor<4x2xf32>
    "fusion.store"(%absolute, %target) : (tensor<4x2xf32>, tensor<4x2xf32>) -> ()
    return %rounded, %count : tensor<?x5xbf16, "n">, tensor<?xi32, "n">
  }
}
