# The shop in Rails: Active Record's attributes under symbols. The store compresses entries over 1 kB, and
# caches nil for a missing row. applications.py describes its arguments, its input and its output.
require "active_record"
require "active_support/all"
require "active_support/cache/redis_cache_store"
require "json"

Time.zone_default = Time.find_zone!("UTC")
ActiveRecord::Base.time_zone_aware_attributes = true
ActiveRecord::Base.establish_connection(ARGV[1])
CACHE = ActiveSupport::Cache.lookup_store(:redis_cache_store, url: ARGV[0], namespace: "shop", expires_in: 1.hour)
COUNTS = { hits: 0, misses: 0, errors: 0 }

class Product < ActiveRecord::Base; end
class Review < ActiveRecord::Base; end

class StockLevel < ActiveRecord::Base
  self.primary_key = nil # Rails 6.1 has no composite primary keys.
end

module Pages
  extend self

  def product(id)
    product = cached("product/#{id}") { Product.find_by(id:)&.then { fields(_1).except(:supplier_cost) } }
    return "404" unless product

    [product.fetch(:id) + 1, product.fetch(:name).upcase, (product.fetch(:unit_price) * 12 / 10).to_s("F"),
     product.fetch(:in_stock) == true, product.fetch(:description)&.length, product.fetch(:updated_at).iso8601(6),
     product.fetch(:discontinued_at)&.iso8601(6)]
  end

  def stock(warehouse, product_id)
    level = cached("stock/#{warehouse}/#{product_id}") { StockLevel.find_by(warehouse:, product_id:)&.then { fields(_1) } }
    level ? [level.fetch(:warehouse).upcase, level.fetch(:quantity) - 1, level.fetch(:counted_on).yday] : "404"
  end

  def reviews(product_id)
    reviews = cached("reviews/#{product_id}") do
      Review.where(product_id:).order(:id).map { fields(_1).except(:author_email) }
    end
    reviews.map { [_1.fetch(:id) + 1, "*" * _1.fetch(:stars), _1.fetch(:body)&.upcase, _1.fetch(:written_at).iso8601(6)] }
  end

  def offer(id)
    offer = cached("offer/#{id}") do
      Product.find(id).then { { id: _1.id, name: _1.name, gross_price: _1.unit_price * 12 / 10 } }
    end
    [offer.fetch(:name).upcase, (offer.fetch(:gross_price) + 5).to_s("F")]
  end

  private

  def fields(record) = record.attributes.symbolize_keys

  def cached(key)
    outcome = :hits
    CACHE.fetch(key) do
      outcome = :misses
      yield
    end
  ensure
    COUNTS[outcome] += 1
  end
end

$stdout.sync = true
$stdin.each_line(chomp: true) do |line|
  page = begin
    Pages.public_send(*line.split("/"))
  rescue StandardError => error
    COUNTS[:errors] += 1
    "500 #{error.inspect.scrub}"
  end
  puts JSON.generate({ page:, **COUNTS })
end
