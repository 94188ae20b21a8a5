# Furnishes fresh namespaces as a developer's machine, and plays one scenario there.
# usage: machine.sh BINARY AGENTS NODE SCENARIO
set -euo pipefail
[[ $$ == 1 ]] || { echo "this runs only as the first process of new namespaces" >&2; exit 1; }

# Everything is gathered under /run first, since the later mounts can hide where it came from.
mount -t tmpfs -o mode=755 none /run
mkdir -p /run/test/{bin,agents,etc,etc-work,www}
install "$1" /run/test/bin/prismor-sensor
mount --bind -o ro "$2" /run/test/agents
touch /run/test/bin/node
mount --bind -o ro "$3" /run/test/bin/node
cp -r "$(dirname "$0")" /run/test/scripts
chmod -R a+rX /run/test/scripts
cd /run/test

mount -t overlay -o lowerdir=/etc,upperdir=etc,workdir=etc-work none /etc
rm -rf /etc/{prismor,claude-code,codex,gemini-cli,profile.d,hosts,gitconfig}
: >/etc/profile
printf '127.0.0.1 localhost\n203.0.113.2 docs.vendor.example\n' >/etc/hosts
echo 'dev:x:4242:4242::/home/dev:/bin/bash' >>/etc/passwd
echo 'dev:x:4242:' >>/etc/group
for folder in /root /var/lib /usr/local; do mount -t tmpfs -o mode=755 none $folder; done
for folder in /tmp /dev/shm; do mount -t tmpfs none $folder; done
mkfs.ext4 -q disk 2G >/dev/null
mount -o loop disk /home

mkdir /usr/local/bin
mv bin/prismor-sensor /usr/local/bin/
ln -s /run/test/bin/node /usr/local/bin/
printf '#!/bin/sh\necho "the stub database ran it"\n' >/usr/local/bin/psql
chmod 755 /usr/local/bin/psql

ip link set lo up
sh scripts/web.sh
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=docs.vendor.example -addext subjectAltName=DNS:docs.vendor.example \
  -keyout site.key -out site.crt 2>/dev/null

# The shell stays, to reap orphans.
PATH=/usr/local/bin:$PATH node scripts/main.mjs "$4"
