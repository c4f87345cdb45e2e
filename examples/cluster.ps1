# Two servers and two trainers on this machine, each started by hand, with sculler.exe on the PATH.
# On real hosts, run each command on its host with that host's address, and set $env:SCULLER_TOKEN everywhere.

# Windows PowerShell's > writes UTF-16, which sculler reads as well.
sculler synth --layout criteo --rows 100000 --seed 1 > train.tsv
sculler synth --layout criteo --rows 10000 --seed 2 > test.tsv

# A server ignores the trainers' flags, so every process gets the same ones.
$job = -split 'train --endpoints 127.0.0.1:6000,127.0.0.1:6001 --trainers 2 --train-data train.tsv --batch-size 250 --passes 1'

function Start-Role($name, $flags) {
    Start-Process sculler -ArgumentList ($job + $flags) -NoNewWindow -PassThru -RedirectStandardError "$name.log"
}

$others = @(
    Start-Role server-0 '--role pserver --current-endpoint 127.0.0.1:6000'
    Start-Role server-1 '--role pserver --current-endpoint 127.0.0.1:6001'
    Start-Role trainer-1 '--role trainer --trainer-id 1'
)
sculler @job --role trainer --trainer-id 0
if ($LASTEXITCODE -ne 0) {
    $others | Stop-Process
    exit $LASTEXITCODE
}
$others | Wait-Process

sculler eval --model sculler-out/model.sculler --data test.tsv
