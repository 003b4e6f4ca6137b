-- Tells a partition about a tenant, if it holds anything of that tenant's.
-- Arguments: tenant, the three values that `update_tenant` takes, and whether it is suspended or '' to leave that.
-- Result: none.
-- include: clock, tenants, changes

if not load_tenant(ARGV[1]).stored[1] then return end
local tenant = update_tenant(ARGV[1], ARGV[2], ARGV[3], ARGV[4])
if ARGV[5] ~= '' then redis.call('HSET', tenant.key, 'suspended', ARGV[5]) end
if tenant.used > tenant.trim then set_timer('room:' .. tenant.id, NOW) end
