cache = ActiveSupport::Cache.lookup_store(:redis_cache_store, url: ENV.fetch("PREHEAT_REDIS_URL"))
products = Product.order(:id).to_a
products.each do |product|
  warmed = cache.read("product:#{product.id}")
  raise "not a stored, unchanged Product" unless warmed.is_a?(Product) && warmed.persisted? && !warmed.changed?

  product.attributes.each do |name, own|
    theirs = warmed[name]
    raise "#{name}: #{theirs.inspect} is not #{own.inspect}" unless theirs == own && theirs.inspect == own.inspect
  end
end
raise "wrong lists" unless cache.read("list:7") == products.first(1) && cache.read("list:8") == []

puts "#{products.size} products are the same"
