# shellcheck shell=bash
# Sourced by the scripts beside it: starts an sshd on the loopback address, with keys of its own in
# the folder $work. `ssh -F $work/ssh_config board` reaches it, and $sshd is its process.
work=$(mktemp -d)
trap '[ -z "${sshd:-}" ] || { ssh -F "$work/ssh_config" -O exit board 2>/dev/null; kill "$sshd"; } || true; rm -rf "$work"' EXIT
port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')

ssh-keygen -q -t ed25519 -N '' -f "$work/host_key"
ssh-keygen -q -t ed25519 -N '' -f "$work/user_key"
echo "[127.0.0.1]:$port $(cat "$work/host_key.pub")" > "$work/known_hosts"
mkdir "$work/board-tmp"
# The board has its own toolchains and temporary files, and this user's Python and package index.
cat > "$work/sshd_config" <<END
ListenAddress 127.0.0.1:$port
HostKey $work/host_key
AuthorizedKeysFile $work/user_key.pub
AuthenticationMethods publickey
StrictModes no
PidFile none
Subsystem sftp internal-sftp
AcceptEnv PIP_*
SetEnv "OPGAUGE_HOME=$work/board-home" "TMPDIR=$work/board-tmp" "PATH=$PATH"
END
cat > "$work/ssh_config" <<END
Host board
    HostName 127.0.0.1
    Port $port
    IdentityFile $work/user_key
    IdentitiesOnly yes
    IdentityAgent none
    UserKnownHostsFile $work/known_hosts
    BatchMode yes
    ControlPath $work/master
    SendEnv PIP_*
END
# As root, sshd insists on the folder that its service would have made.
[ "$(id -u)" != 0 ] || mkdir -p /run/sshd
"$(PATH=$PATH:/usr/sbin command -v sshd)" -D -f "$work/sshd_config" -E "$work/sshd.log" &
sshd=$!
ssh -F "$work/ssh_config" -o ConnectionAttempts=20 board true
