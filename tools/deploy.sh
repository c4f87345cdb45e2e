#!/usr/bin/env bash
# Usage: deploy.sh BINARY HOSTS_FILE FOLDER
# Copies the binary to FOLDER/sculler on each host of a hosts file, replacing even one that is running.
set -euo pipefail
binary=$1 hosts=$2 folder=$3
[[ -f $hosts ]] || { echo "no hosts file '$hosts'; run make deploy HOSTS=file" >&2; exit 2; }

# A leading ~ or ~USER stays unquoted, for the host's shell.
home=
if [[ $folder =~ ^(~[[:alnum:]_.-]*)(/(.*))?$ ]]; then home=${BASH_REMATCH[1]}/ folder=${BASH_REMATCH[3]:-.}; fi
printf -v script 'mkdir -p -- %s%q && cd -- %s%q' "$home" "$folder" "$home" "$folder"
script+=' && cat > sculler.$$ && chmod 755 sculler.$$ && mv sculler.$$ sculler && ./sculler --version'
while read -r host; do
    printf '%s: ' "$host"
    ssh -T -o BatchMode=yes -- "$host" "$script" < "$binary"
done < <(sed 's/^\xef\xbb\xbf//; s/[#\r].*//' "$hosts" | awk 'NF && !seen[$1]++ { print $1 }')
