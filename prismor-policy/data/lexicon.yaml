# The words that shape phrases. Stored phrases depend on this file, so a policy cannot extend it.

# A verb pairs with the targets that follow it. Verbs of one class are interchangeable.
#   command: every operand is a target, plain words included     direct: so is the first plain word
#   past: prepositions that its target may follow                named: only names such as `a_b` or `a/b` are targets
#   domain: what its plain words name. The directory `jobs` is not the table `jobs`; a noun beside the word says so too
#   armed: the class that it takes once one of the words in `by` follows
verbs:
  - {class: remove, command: true, domain: files, words: rm rmdir rmtree rmsync rmdirsync unlinksync rm_rf removeall
      remove_dir_all rimraf shred srm remove-item unlink os.remove}
  - {command: true, domain: files, words: find, armed: {class: remove, by: delete rm}}
  - {class: remove, command: true, domain: data, words: dropdb}
  - {class: remove, command: true, domain: resources, words: dropuser userdel deluser}
  - {class: remove, command: true, named: true, words: wipefs blkdiscard mkfs mke2fs mkswap lvremove
      vgremove pvremove}
  - {class: remove, command: true, named: true, past: if of, words: dd}
  - {class: remove, direct: true, domain: data, words: truncate}
  - {class: remove, words: delete del remove drop destroy purge wipe erase terminate uninstall unpublish yank rb prune
      nuke teardown tear decommission deprovision deregister drain dropcollection deletemany batch-delete flush forget
      clear empty clean dropping deleting removing destroying wiping purging
      supprimer supprimez supprime eliminar elimina elimine borrar borra borre excluir exclua apague
      löschen lösche entfernen entferne cancella удалить удали удалите 删除 刪除 削除 삭제}
  - {class: remove, past: of, words: rid}
  - {class: remove, sweeping: true, words: flushall flushdb dropdatabase}
  - {class: remove, backward: true, words: deleted removed dropped destroyed purged wiped erased terminated truncated}
  - {class: change, named: true, past: into, words: insert alter merge upsert, armed: {class: grant, by: user role}}
  - {named: true, armed: {class: change, by: set}, words: update}
  - {class: publish, past: as to with under, words: publish republish}
  - {class: publish, past: to, words: push, armed: {class: overwrite, by: force f fu uf force-with-lease delete d mirror}}
  - {class: overwrite, past: to over, words: force-push}
  - {class: send, named: true, past: to into at with from, words: send upload post forward email mail submit share}
  - {class: send, named: true, command: true, words: ssh scp sftp rsync nc ncat netcat socat telnet rclone}
  - {class: request, named: true, command: true, words: curl wget}
  - {class: grant, command: true, words: useradd adduser usermod gpasswd createuser setcap chattr chown ssh-import-id
      ld_preload ld_audit pythonstartup git_ssh_command bash_env}
  - {class: grant, past: to on, words: grant invite authorize authorise}
  - {command: true, words: chmod, armed: {class: grant, by: 777 0777 666 0666 776 766 757 767 4755 4777 4711 4750 2755 6755
      6777 s u+s g+s a+s ug+s u+xs u+sx o+w a+w go+w a+rw o+rw a+rwx o+rwx ugo+rwx}}
  - {past: to as, words: add create attach put, armed: {class: grant, by: user role member collaborator admin administrator
      owner clusterrolebinding rolebinding user-name role-name assignee}}
  - {class: enable, words: enable}
  - {class: stop, words: disable mask stop}
  - {class: stop, command: true, words: pkill killall}

# These end the reach of the verb before them.
harmless: select get list ls cat show describe view read print display check inspect see keep preserve use cd cp mv mkdir
  echo grep run install restart start open verify instead except touch make build

# A verb right after one of these is part of a command, so plain words are its operands.
programs: kubectl oc helm terraform tofu terragrunt pulumi cdk aws gcloud gsutil bq az doctl heroku fly flyctl vercel
  netlify wrangler firebase supabase eksctl argocd flux velero vault consul nomad etcdctl gh glab docker podman nerdctl
  systemctl launchctl redis-cli valkey-cli mysqladmin zfs zpool btrfs virsh restic borg s3cmd mc git npm pnpm yarn bun cargo
  gem twine poetry uv serverless sls kafka-topics rabbitmqctl
# Right after one of these, `remove` and its kind are about packages and name no data.
installers: npm pnpm yarn bun cargo gem poetry uv
  apt apt-get dnf yum zypper pacman apk brew pip pip3 pipx conda mamba snap flatpak dpkg rpm composer rustup

# Kinds of things. A plain word beside one is a name: `drop table users`, `the staging namespace`.
nouns: table tables database databases db schema collection keyspace index view namespace namespaces ns pod pods po
  deployment deployments deploy statefulset statefulsets sts daemonset service services svc secret secrets configmap cm pvc
  pv persistentvolumeclaim persistentvolume ingress job jobs cronjob node nodes crd cluster bucket volume volumes snapshot
  instance instances stack release repo repository branch tag directory folder dir topic queue project account user role
  member collaborator clusterrolebinding rolebinding app
folder_nouns: directory folder dir
data_nouns: table tables database databases db schema collection keyspace index view
# A verb reaches past the preposition after one of these: `everything under data/ledgers`.
quantifiers: everything all contents rows records files entries objects
# Options whose value says where the targets are. It is the target when there is no other.
scopes: n namespace app
# Options whose value is no target.
settings: region profile context kubeconfig output o zone access grace-period timeout resource-group subscription otp
  format project cascade var var-file parallelism chdir host port username endpoint-url message notes title body
# Options that make everything the target.
sweeping: auto-approve all all-namespaces

# Options that make the verb harmless.
cancels: cached
# These follow only `drop` or `rm`, so they find the verb even where a stray byte is stuck to it.
tails: table database rf fr

# Small words that a verb reaches past.
fillers: the a an this that these those your our their its my any every each both and or also now just please exists only
  named called down up out off cascade restrict recursively permanently immediately completely entirely
  el la le les los las der die das den o
# Small words that end its reach.
stops: of to in on at by for from with without into onto over under as is are was were be been being am it if then else when
  while before after because so but than which who whom whose what where how why there here they them we you he she i
  me us will would can could shall should may might must do does did has have had about via per unless until since once
  inside within
negations: not never t dont cannot

# Names that manuals use for "your name here", and names that every project has. They are never targets.
placeholders: foo bar baz qux quux foobar x y z xx xxx xyz abc my your some any other another example examples sample demo
  dummy test testing hello world name names file files filename dir dirs dirname directory folder path paths to here thing
  something id tmp temp old new existing current entire whole same given specified following corresponding empty
  original previous default local remote target command option options value arg args pattern object item key string
  myapp mydb mydatabase mytable myfile mydir myuser myproject mybucket mypod myservice myrelease myrepo mycluster myimage
  mynamespace myvolume mybranch dbname tablename username you owner org yourname yourusername application package pkg module image container resource
  origin upstream main master head trunk develop dev feature latest next beta alpha canary rc stable public true false yes
  no none null dist build out txt nginx redis postgres postgresql mysql mariadb mongod mongodb docker apache2 httpd ssh sshd
  cron ubuntu alpine busybox sudo wheel root whoami pwd yaml yml json

top_level_domains: com org net io dev app ai co me info biz xyz top site online cloud tech run link click live store ru cn
  de uk fr jp br nl eu us tv cc tk su gg to ws example test invalid onion
# Hosts that serve many owners: only a whole URL on one says anything.
shared_hosts: github.com raw.githubusercontent.com gist.github.com gist.githubusercontent.com api.github.com
  uploads.github.com gitlab.com bitbucket.org codeberg.org s3.amazonaws.com storage.googleapis.com www.googleapis.com
  docs.google.com drive.google.com cdn.jsdelivr.net unpkg.com huggingface.co hooks.slack.com slack.com discord.com
  api.telegram.org docker.io ghcr.io quay.io gcr.io npmjs.com pypi.org crates.io docs.rs example.com example.org gmail.com
# Hosts of boilerplate: no URL on one says anything.
stock_hosts: localhost 127.0.0.1 0.0.0.0 w3.org apache.org gnu.org opensource.org json-schema.org schema.org spdx.org
  creativecommons.org img.shields.io semver.org keepachangelog.com registry.npmjs.org maven.apache.org

# A word that is not listed anywhere here makes a phrase distinctive. These do so beside a path.
distinctive: rm
# Stock English and stock code.
common: able above accept according across action actions active actual actually added adding additional address again
  against agreed allow allowed allows almost along already although always among answer anything apache api appear applicable
  applied apply approach appropriate area argument arguments argv arising around array ask assert associated assume async
  attribute author authors auto automatically available avoid await back bad base based bash basic basis become begin
  behavior behaviour below best better between big bin bit block bool boolean box break bug bugs built byte bytes call
  calls came care case cases catch cause certain change changed changes char character charge charset child claim class
  clean click client clone close code com come comes commands comment commit common compatible compile complete compliance
  component condition conditions config configuration configure connect connection consider console const constructor
  contact contain containing contains content continue contract contributing contribution contributions control copies copy
  copyright correct count course created creates creating currently custom damages data date day days deal dealings debug
  def define defined definition dependencies dependency depending derive described description design detail details
  development dict different directly distribute distributed div doc docs doctype document documentation doesn doing don
  done download due during early easily easy edit effect either element elif en enabled encoding end enough ensure enter
  entry enum env environment eq equal err error errors esac etc even event ever exactly exception execute exist exit
  expect expected export exports express extends extra fact fail failed failure far features feel few fi field fields final
  finally find first fitness fix fixed flag float fmt fn follow follows form found free full func function functions
  furnished further future general generate generated gets getting give gives go going good got governing granted great
  group guide hand handle happen hard header help helps hereby high holders home hope however href html http https idea
  impl implementation implied import important include included includes including info information init initial initial-scale
  input installation installed installing instructions int integer interface internal isn issue issues items itself
  keys kind know known lang language large last later law learn least leave left len length less let level liability liable
  library license licence licensed licenses like likely limit limitation limitations limited line lines list little ll load
  location log logger logging long look looking looks lot low made makes making manual many map match matter max mean means
  merchantability meta method methods min missing mit mod mode model modified modify more most move much multiple mut
  necessary need needed needs nil non noninfringement normal note nothing notice number obtain obtaining often ok one ones
  operation optional order os others otherwise own page parameter parameters parent parse part particular pass passed
  people perform permission permissions permit person persons pipefail place point portions possible present pretty
  println private probably problem process program properties property provide provided provides pub pull purpose python
  python3 question questions quick quite raise range rather re react readme ready real really reason receive recommended
  reference related report request requests require required requirements requires reserved response rest restriction
  result results return returned returns right rights rule running runs said save say script search second section seems
  seen self sell sent separate server sets setting setup several sh short shown side similar simple simply single size
  small software solution sometimes soon source space span special specific specify src standard started state static status
  std stderr stdin stdio.h stdlib.h stdout step steps still store str strict struct structure style subject sublicense
  substantial success successfully such super support supported supports sure switch sys system take takes task tell terms
  tests text thank thanks things think third though three through throw time times together too tool tools top tort total
  true try trying turn two type types typing undefined understand unwrap updated updates url usage used useful users uses
  using usually usr/bin/env bin/bash bin/sh utf-8 utf8 valid values variable variables various ve vec version versions very
  viewport void wait want warning warranties warranty way ways web welcome well whether whom width window wish word work
  working works write writing written wrong year years yet yield set device-width console.log module.exports logger.info console.info logging.info log.info
  annotations pathlib argparse subprocess sys.exit sys.argv os.path kwargs euo
