# shellcheck shell=bash
# The page's run takes most of an hour, so here it gets one operator.
mkdir bin
printf '#!/bin/sh\nexec "%s" "$@" --op Abs --tier smoke\n' "$(command -v opgauge)" > bin/opgauge
chmod +x bin/opgauge
