#!/bin/sh
# Stands in for a deploy tool. The api's release 42 is broken; delete service/*.release to start again.
set -eu
verb=$1 name=$2
release=$(cat "service/$name.release" 2>/dev/null || echo 42)

case $verb in
  plan)
    echo "- $name release $release"
    echo "+ $name release $((release - 1))"
    ;;
  rollback)
    echo $((release - 1)) > "service/$name.release"
    echo "$name is now on release $((release - 1))"
    ;;
  scale)
    echo "$name now has $3 replicas"
    ;;
  health)
    if [ "$name $release" = "api 42" ]; then
      echo "$name release $release: 38% of requests fail"
      exit 1
    fi
    echo "$name release $release: healthy"
    ;;
esac
