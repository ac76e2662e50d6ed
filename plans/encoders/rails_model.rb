# A value.command that turns each row into an Active Record instance, as Rails.cache would store it.
#
#     bin/rails runner rails_model.rb MODEL
#
# The model reads its columns from the application's database once, and no row.

require "json"

module PreheatEncoder
  # A JSON number as it was spelled, so that a numeric loses no digit.
  Number = Struct.new(:text) do
    def to_json(*)
      text
    end
  end

  class << self
    def run(model)
      answers = $stdout.dup
      answers.sync = true
      $stdout.reopen($stderr) # what the application prints is no answer
      model.attribute_types # a database that cannot be reached is not the fault of a row
      $stdin.binmode.each_line { |line| answers.write("#{JSON.generate(answer(model, line))}\n") }
    end

    private

    def answer(model, line)
      row = JSON.parse(line, decimal_class: Number).fetch("row")
      value = row.is_a?(Array) ? row.map { |one| record(model, one) } : record(model, row)
      entry = ActiveSupport::Cache::Entry.new(value)
      entry.instance_variable_set(:@created_at, 0.0) # the same row then gives the same bytes
      { value_base64: [Marshal.dump(entry)].pack("m0") }
    rescue StandardError => e
      { error: "#{e.class}: #{e.message}".scrub }
    end

    def record(model, row)
      model.instantiate(row.to_h { |name, cell| [name, database_value(model.columns_hash[name], cell)] })
    end

    # What the database adapter would have read, given the cell as row_to_json spells it.
    def database_value(column, cell)
      return if cell.nil?
      return cell.map { |element| database_value(column, element) } if column&.array? && cell.is_a?(Array)

      case column&.type
      when :json, :jsonb then column.array? ? JSON.parse(JSON.generate(cell)) : JSON.generate(cell)
      when :interval then iso8601_interval(cell)
      else cell.is_a?(Number) ? cell.text : cell
      end
    end

    # "1 year 2 mons -3 days -04:05:06" becomes "P1Y2M-3DT-4H-5M-6S".
    def iso8601_interval(text)
      date = text.scan(/\+?(-?\d+) (y|m|d)/).map { |count, unit| count + unit.upcase }.join
      sign, *clock = text.match(/(-?)(\d+):(\d+):([\d.]+)/)&.captures
      time = clock.zip(%w[H M S]).map { |count, unit| sign + count + unit }.join
      time.empty? ? "P#{date}" : "P#{date}T#{time}"
    end
  end
end

abort "usage: bin/rails runner rails_model.rb MODEL" unless ARGV.size == 1
PreheatEncoder.run(ARGV.first.constantize)
