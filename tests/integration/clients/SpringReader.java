import com.fasterxml.jackson.annotation.JsonTypeInfo;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.PropertyNamingStrategies;
import java.io.*;
import java.math.BigDecimal;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.*;
import org.postgresql.util.PGobject;
import org.springframework.cache.support.NullValue;
import org.springframework.core.serializer.support.DeserializingConverter;
import org.springframework.core.serializer.support.SerializingConverter;
import org.springframework.jdbc.core.*;
import org.springframework.jdbc.datasource.SingleConnectionDataSource;

/** Answers each line, a JSON list of a verb and its arguments, with a line that shows a value and its classes. */
public class SpringReader {
    public static class Product {
        public Long id;
        public float lightWeight;
        public BigDecimal unitPrice;
        public UUID publicId;
        public byte[] rawBytes;
        public java.sql.Timestamp updatedAt;
        public List<String> tags;
        public List<BigDecimal> oldPrices;
    }

    static final ObjectMapper PLAIN = new ObjectMapper();
    static final ObjectMapper SNAKE_CASE =
        new ObjectMapper().setPropertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE);
    /** As GenericJackson2JsonRedisSerializer sets its mapper up. */
    @SuppressWarnings("deprecation")
    static final ObjectMapper TYPED =
        new ObjectMapper().enableDefaultTyping(ObjectMapper.DefaultTyping.NON_FINAL, JsonTypeInfo.As.PROPERTY);
    static JdbcTemplate database;

    /** The row of queryForMap, with lists and strings in place of the driver's own classes. */
    static class CacheableRow extends ColumnMapRowMapper {
        @Override
        protected Object getColumnValue(ResultSet row, int column) throws SQLException {
            Object value = super.getColumnValue(row, column);
            if (value instanceof java.sql.Array)
                return asList(((java.sql.Array) value).getArray());
            return value instanceof PGobject ? row.getString(column) : value;
        }
    }

    static Object asList(Object array) {
        if (!(array instanceof Object[]))
            return array;
        List<Object> list = new ArrayList<>();
        for (Object element : (Object[]) array)
            list.add(asList(element));
        return list;
    }

    static Object describe(Object value) throws Exception {
        if (value == null)
            return null;
        List<Object> parts = new ArrayList<>(List.of(value instanceof Map ? "Map" : value.getClass().getName()));
        if (value instanceof Map) {
            for (Map.Entry<?, ?> entry : ((Map<?, ?>) value).entrySet())
                parts.add(Arrays.asList(entry.getKey(), describe(entry.getValue())));
        } else if (value instanceof List) {
            for (Object element : (List<?>) value)
                parts.add(describe(element));
        } else if (value instanceof Product) {
            for (java.lang.reflect.Field field : Product.class.getFields())
                parts.add(describe(field.get(value)));
        } else {
            parts.add(value instanceof byte[] ? Arrays.toString((byte[]) value) : value.toString());
            if (value instanceof java.util.Date)
                parts.add(((java.util.Date) value).getTime());
        }
        return parts;
    }

    /** As RedisCache does, it looks for the bytes of NullValue before it asks the serializer. */
    static Object read(String format, byte[] stored) throws IOException {
        if (Arrays.equals(stored, new SerializingConverter().convert(NullValue.INSTANCE)))
            return null;
        return Objects.requireNonNull(format.equals("json") ? TYPED.readValue(stored, Object.class)
                                                            : new DeserializingConverter().convert(stored));
    }

    /** What the application would get back after it cached the query's rows itself. */
    static Object cached(String format, String query) throws IOException {
        List<Map<String, Object>> rows = database.query(query, new CacheableRow());
        return format.equals("json") ? read(format, TYPED.writeValueAsBytes(rows)) : rows;
    }

    static Object answer(String[] call) throws IOException {
        switch (call[0]) {
        case "connect":
            database = new JdbcTemplate(new SingleConnectionDataSource(call[1], call[2], call[3], true));
            return null;
        case "read":
            return read(call[1], Base64.getDecoder().decode(call[2]));
        case "rows":
            return cached(call[1], call[2]);
        default:
            Map<String, Object> row = database.queryForObject(call[1], new CacheableRow());
            return read("json", TYPED.writeValueAsBytes(SNAKE_CASE.convertValue(row, Product.class)));
        }
    }

    public static void main(String[] arguments) throws Exception {
        Thread.currentThread().setContextClassLoader(Product.class.getClassLoader());
        BufferedReader calls = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        for (String line; (line = calls.readLine()) != null;) {
            Object shown;
            try {
                shown = Collections.singletonMap("value", describe(answer(PLAIN.readValue(line, String[].class))));
            } catch (IOException | RuntimeException error) {
                shown = Map.of("error", error + ", caused by " + error.getCause());
            }
            System.out.write(PLAIN.writeValueAsBytes(shown));
            System.out.println();
        }
    }
}
