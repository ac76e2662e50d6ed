# A Rails application's cache and models. It evaluates each line of input and answers in one line of JSON.
require "active_record"
require "active_support/all"
require "active_support/cache/redis_cache_store"
require "json"

# These are the settings that Rails itself makes when it boots.
Time.zone_default = Time.find_zone!("UTC")
ActiveRecord::Base.time_zone_aware_attributes = true

class Product < ActiveRecord::Base; end

module Shop
  class Card
    attr_reader :id, :title
  end
end

def connect(postgres_url, redis_url)
  ActiveRecord::Base.establish_connection(postgres_url)
  Product.reset_column_information
  @redis_url = redis_url
  nil
end

def cache(**options)
  ActiveSupport::Cache.lookup_store(:redis_cache_store, url: @redis_url, **options)
end

# Two values have the same description only if they are equal in value and in type at every level.
def describe(value)
  details = case value
            when Hash then value.map { |pair| pair.map { describe(_1) } }
            when Array then value.map { describe(_1) }
            when String then [value.encoding.name, value.dump]
            when ActiveSupport::TimeWithZone then [value.time_zone.name, value.iso8601(9), value.to_r.to_s]
            when ActiveSupport::Duration then describe([value.value, value.parts])
            when Symbol then [value.encoding.name, value.to_s]
            else value.inspect
            end
  [value.class.name, details]
end

$stdout.sync = true
$stdin.set_encoding("UTF-8").each_line { |line| puts JSON.generate(describe(eval(line))) }
