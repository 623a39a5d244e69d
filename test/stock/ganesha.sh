#!/bin/bash
# Each thread of nfs-ganesha takes on its client's user id to write a file.
# shellcheck source=test/stock/sandbox.sh
. "$(dirname "$0")/sandbox.sh"

mkdir -m 777 share recovery
cat >ganesha.conf <<END
NFS_CORE_PARAM { Protocols = 4; NFS_Port = 8000; Enable_NLM = false; Enable_RQUOTA = false; }
NFSV4 { Graceless = true; RecoveryRoot = $PWD/recovery; Only_Numeric_Owners = true; DomainName = test; }
NFS_KRB5 { Active_krb5 = false; }
EXPORT {
    Export_Id = 1; Path = $PWD/share; Pseudo = /share; Access_Type = RW; Squash = none;
    SecType = sys; FSAL { Name = VFS; }
}
END
# This keeps it from the machine's D-Bus and rpcbind.
mount -t tmpfs none /run
"$@" ganesha.nfsd -F -f "$PWD/ganesha.conf" -L "$PWD/log" -p "$PWD/pid" &
trap 'tail log' ERR
retry grep -qs 'NFS SERVER INITIALIZED' log
seq 100 >numbers
for user in 1000 1001; do
    timeout 20 nfs-cp numbers "nfs://127.0.0.1/share/$user?version=4&nfsport=8000&uid=$user&gid=$user"
    cmp numbers share/$user
    [ "$(stat -c %u share/$user)" = $user ]
done
kill $!
wait $!
