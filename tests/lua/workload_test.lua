-- The names are as Kubernetes' controllers make them.
local t = require "tests.support.check"
local workload = require "jitprof.container.workload"

t.test("a pod's name gives its workload's", function()
  for name, expected in pairs {
    ["coredns-5d78c9869d-x2k4q"] = "coredns",
    ["metrics-server-54fd9b65b-7hxqn"] = "metrics-server",
    ["kube-proxy-9zq7w"] = "kube-proxy",
    ["backup-29123456-bq8zt"] = "backup",
    ["postgres-12"] = "postgres",
    ["checkout-redis"] = "checkout-redis",
    ["etcd-node7"] = "etcd-node7",
    [("a"):rep(52) .. "-5d78cx2k4q"] = ("a"):rep(52),
    ["-0"] = "-0",
  } do
    t.equal(workload.name(name), expected, name)
  end
end)

t.test("a word follows a pod by its name, its workload or its namespace", function()
  local running = { namespace = "shop", name = "checkout-5d78c9869d-x2k4q" }
  for word, expected in pairs {
    ["checkout"] = true,
    ["shop/checkout"] = true,
    ["shop/"] = true,
    ["shop/checkout-7d9f8b6c5d-9zq7w"] = true,
    ["bank/checkout"] = false,
    ["shop/check"] = false,
    ["shop/checkout-0"] = false,
  } do
    t.equal(workload.follows(word, running), expected, word)
  end
  t.equal(workload.matches("checkout-7d9f8b6c5d-9zq7w", running), false)
  t.equal(workload.follows("db-0", { name = "db-1" }), false)
end)
