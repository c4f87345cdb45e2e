# shellcheck shell=bash
# For scripts that run a page of the docs, once they have set `root`. Moves into a folder that goes at the end, with any servers.
work=$(mktemp -d)
finish() {
    jobs -p | xargs -r kill
    wait
    rm -rf "$work"
}
trap finish EXIT
cd "$work" || exit

free_port() { python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'; }
http=$(free_port) lines=$(free_port)

# Usage: blocks PAGE LANGUAGE. Prints those blocks, with free ports in place of the page's.
blocks() { sed -n "/^\`\`\`$2\$/,/^\`\`\`\$/{/^\`\`\`/!p}" "${root:?}/docs/$1.md" | sed "s/8501/$http/g; s/7000/$lines/g"; }
