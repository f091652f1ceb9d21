-- What well-known libraries are called, for code whose place does not say whose it is: a class in a
-- merged jar, an assembly beside the program, a function that is linked into it.
local libraries = {}

-- A name's first one, two or three parts.
local PREFIXES = [[
  akka brave ch.qos clojure com.alibaba.fastjson com.amazonaws com.azure com.datastax
  com.esotericsoftware com.fasterxml com.github.benmanes com.google com.hazelcast com.ibm com.lmax
  com.microsoft com.mongodb com.mysql com.newrelic com.oracle com.rabbitmq com.squareup com.sun
  com.zaxxer datadog feign groovy io.grpc io.ktor io.lettuce io.micrometer io.micronaut io.netty
  io.opentelemetry io.prometheus io.quarkus io.reactivex io.smallrye io.undertow io.vertx jakarta
  kotlin kotlinx net.bytebuddy okhttp3 okio openj9 oracle org.apache org.aspectj org.bouncycastle
  org.bson org.codehaus org.eclipse org.glassfish org.graalvm org.h2 org.hibernate org.jboss
  org.jooq org.json org.mariadb org.postgresql org.slf4j org.springframework org.w3c org.wildfly
  org.xml org.xnio org.yaml reactor redis.clients scala software.amazon weblogic

  Amazon AutoMapper Autofac Azure Castle Confluent Dapper FluentValidation FSharp Google Grpc
  Internal Interop log4net MassTransit MediatR MessagePack MongoDB MySql MySqlConnector Newtonsoft
  NHibernate NLog Npgsql OpenTelemetry Oracle Polly RabbitMQ Serilog StackExchange Swashbuckle

  __gnu_cxx __rustc absl alloc boost core folly futures_util google hashbrown hyper mio serde
  serde_json std tokio
]]

local is_known = {}
for prefix in PREFIXES:gmatch "%S+" do
  is_known[prefix] = true
end

---@param name string of a function
---@param separator string between its parts: "." or "::"
---@return boolean
function libraries.has(name, separator)
  local finish = 0 ---@type integer?
  for _ = 1, 3 do
    finish = name:find(separator, finish + #separator, true)
    if not finish then
      return false
    elseif is_known[name:sub(1, finish - 1):match "^<?(.*)"] then
      return true
    end
  end
  return false
end

return libraries
