# Fibers pass trees and tables down a pipeline, with finalizers and weak references. Usage: fibers N
require "json"
require "weak_ref"

class Tree
  def initialize(depth : Int32)
    @left = depth > 0 ? Tree.new(depth - 1) : nil
    @right = depth > 0 ? Tree.new(depth - 1) : nil
  end

  @left : Tree?
  @right : Tree?

  def count : Int32
    1 + (@left.try(&.count) || 0) + (@right.try(&.count) || 0)
  end
end

class Parcel
  FINALIZED = [false]
  getter tree = Tree.new(13), text : String

  def initialize(@text)
  end

  def finalize
    FINALIZED[0] = true
  end
end

size = ARGV[0].to_i
parcels = Channel(Parcel).new(4)
sums = Channel(Int64).new
watched = [] of WeakRef(Parcel)

16.times do |maker|
  spawn do
    kept = Tree.new(14) # only this fiber's stack holds it
    size.times do |round|
      table = Hash(String, Array(Int32)).new { |hash, key| hash[key] = [] of Int32 }
      1000.times { |n| table["key#{(n * 7919 + round * maker) % 257}"] << n }
      parcels.send Parcel.new(table.to_json)
    end
    sums.send kept.count.to_i64
  end
end

4.times do
  spawn do
    sum = 0_i64
    (4 * size).times do
      parcel = parcels.receive
      watched << WeakRef.new(parcel)
      Fiber.yield
      sum += parcel.tree.count + JSON.parse(parcel.text).as_h.sum { |_, list| list[0].as_i }
    end
    sums.send sum
  end
end

puts Array.new(20) { sums.receive }.sum
GC.collect
puts "finalized: #{Parcel::FINALIZED[0]}"
puts "most are gone: #{watched.count(&.value.nil?) > watched.size // 2}"
puts "the rest are whole: #{watched.all? { |weak| (weak.value.try(&.tree.count) || 16383) == 16383 }}"
