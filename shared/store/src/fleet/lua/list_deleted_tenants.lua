-- Lists some deleted tenants whose history may still be in the database.
-- Result: {now, {tenant, when it was deleted, ...}}, in ms.
-- include: clock

return { NOW, redis.call('ZRANGE', PREFIX .. 'deleted-tenants', 0, 9, 'WITHSCORES') }
