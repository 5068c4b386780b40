# shellcheck shell=bash
# The page's run takes a quarter of an hour or more, so here it gets one operator.
mkdir bin
printf '#!/bin/sh\nexec "%s" "$@" --op Abs --tier smoke\n' "$(command -v opgauge)" > bin/opgauge
chmod +x bin/opgauge
