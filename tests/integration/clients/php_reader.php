<?php
// Reads keys through Laravel or Symfony, and compares each value with what PDO gives.
// Input: {"port", "dsn", "checks": [{"cache", "key", "expected"}]}, where "expected" is PHP code.
// Output: for each check, true or the two values that differ.

declare(strict_types=1);

namespace App;

use Illuminate\Cache\{RedisStore, Repository};
use Illuminate\Redis\RedisManager;
use Symfony\Component\Cache\Adapter\RedisAdapter;
use Symfony\Component\Cache\Marshaller\{DefaultMarshaller, DeflateMarshaller};

require 'Illuminate/Cache/autoload.php';
require 'Illuminate/Redis/autoload.php';
require 'Symfony/Component/Cache/autoload.php';

final class Product
{
    public function __construct(public int $id, protected ?string $unitPrice, private ?bool $isNew)
    {
    }
}

/** @return list<array<string, mixed>> */
function rows(string $sql): array
{
    global $pdo;
    $read = fn (mixed $cell): mixed => is_resource($cell) ? stream_get_contents($cell) : $cell;
    return array_map(fn (array $row): array => array_map($read, $row), $pdo->query($sql)->fetchAll(\PDO::FETCH_ASSOC));
}

/** What Laravel gives back for a value that it stored itself. */
function after_laravel(mixed $value): mixed
{
    global $laravel;
    $laravel->put('own', $value, 60);
    return $laravel->get('own');
}

$job = json_decode(stream_get_contents(STDIN));
$pdo = new \PDO($job->dsn);
$pdo->exec("SET TimeZone = 'UTC'");

// These are the settings of a fresh Laravel 8 application.
$redis = new RedisManager(null, 'phpredis', [
    'options' => ['prefix' => 'laravel_database_'],
    'cache' => ['host' => '127.0.0.1', 'port' => $job->port, 'database' => 1],
]);
$laravel = new Repository(new RedisStore($redis, 'laravel_cache', 'cache'));
$connection = RedisAdapter::createConnection("redis://127.0.0.1:$job->port");
$symfony = new RedisAdapter($connection, 'shop');
$deflated = new RedisAdapter($connection, 'shop', 0, new DeflateMarshaller(new DefaultMarshaller()));

$results = [];
foreach ($job->checks as $check) {
    $miss = fn (): string => 'a miss';
    $got = serialize(match ($check->cache) {
        'laravel' => $laravel->get($check->key, $miss),
        'increment' => $laravel->increment($check->key),
        'symfony' => $symfony->get($check->key, $miss),
        'deflated' => $deflated->get($check->key, $miss),
    });
    $expected = serialize(eval("namespace App; return $check->expected;"));
    $results[] = $got === $expected ?: [$check->key, substr($got, 0, 500), substr($expected, 0, 500)];
}
echo json_encode($results, JSON_INVALID_UTF8_SUBSTITUTE);
