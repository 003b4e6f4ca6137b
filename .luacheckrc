-- The store's scripts are checked with their includes, by .ci/lint_lua.py.
max_line_length = 120

-- What Redis gives a script: Lua 5.1 without files, modules or the operating system.
stds.redis = {
  read_globals = {
    'ARGV', 'KEYS', 'assert', 'error', 'ipairs', 'next', 'pairs', 'pcall', 'select', 'tonumber', 'tostring', 'type',
    'unpack',
    cjson = { fields = { 'decode', 'encode', 'null' } },
    redis = { fields = { 'call', 'error_reply', 'pcall', 'sha1hex', 'status_reply' } },
    math = stds.lua51.read_globals.math,
    string = stds.lua51.read_globals.string,
    table = stds.lua51.read_globals.table,
  },
}

-- wrk calls these functions, and reads the two counters from each thread.
files['tests/bench/order.lua'] = {
  std = 'luajit',
  globals = { 'wrk', 'setup', 'init', 'request', 'response', 'done', 'right', 'wrong' },
}
