jansson = dependency('jansson', version: '>=2.12')
openssl = dependency('openssl', version: '>=3.0')
headers = include_directories('.')

# Each layer names its `sources` and what it `needs`, and becomes a dependency of its own name.
foreach layer : ['base', 'core', 'plan', 'postgres', 'redis', 'job', 'drill', 'report']
  subdir(layer)
  set_variable(layer, declare_dependency(
    link_with: static_library(layer, sources, dependencies: needs, include_directories: headers),
    dependencies: needs, include_directories: headers))
endforeach
