#!/bin/bash
# Runs Kubernetes's API server from the folder $1, with etcd and a client that keeps it busy. Start
# it in an empty folder, and in network and pid namespaces of its own.
set -eu
PATH=$1:$PATH
ip link set lo up
openssl req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.crt -subj /CN=localhost 2>/dev/null
echo 'load,load,1,"system:masters"' >tokens.csv
etcd --data-dir etcd --logger zap >etcd.log 2>&1 &

api() {
  curl --silent --fail --cacert tls.crt -H 'Authorization: Bearer load' "$@" >/dev/null
}

(
  server=https://localhost:6443
  maps=$server/api/v1/namespaces/default/configmaps
  until api "$server/readyz"; do sleep 0.5; done
  echo ready
  while true; do
    api -H 'Content-Type: application/json' -d '{"metadata": {"generateName": "load-"}}' "$maps?n=[1-50]"
    api "$maps?n=[1-200]"
    api -X DELETE "$maps"
  done
) &

exec kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 \
  --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
  --service-cluster-ip-range 198.51.100.0/24 --tls-cert-file tls.crt --tls-private-key-file tls.key \
  --token-auth-file tokens.csv --service-account-issuer https://localhost \
  --service-account-key-file tls.crt --service-account-signing-key-file tls.key >server.log 2>&1
