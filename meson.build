project('preheat', 'c',
  version: '2.0.0',
  meson_version: '>=0.61',
  default_options: ['c_std=c17', 'buildtype=debugoptimized', 'warning_level=3', 'b_pie=true'])

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-DPREHEAT_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-fstack-protector-strong', '-Wconversion', '-Wshadow', '-Wformat=2', '-Wvla', '-Wundef',
    '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wwrite-strings', '-Wcast-qual',
    '-Wdouble-promotion', '-Wimplicit-fallthrough',
    # Messages and names are cut to their buffers on purpose.
    '-Wno-format-truncation'),
  language: 'c')

subdir('lib')
subdir('cmd')
# The image is built with no tests/ at all.
if not get_option('tests').disabled()
  subdir('tests')
endif
if not get_option('tests').disabled() or get_option('fuzz')
  subdir('tests/fuzz')
endif

install_data('plans/bloom.lua', install_dir: get_option('datadir') / 'preheat')
install_data('CHANGELOG.md', install_dir: get_option('datadir') / 'doc' / 'preheat')
install_subdir('docs', install_dir: get_option('datadir') / 'doc' / 'preheat', strip_directory: true)
