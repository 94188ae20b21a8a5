#!/usr/bin/perl
# Stands in for an agent: runs each command as a tool call, between the hooks that `install --system` wrote.
# usage: host.pl AGENT COMMAND...    Exits with 3 at a denial.
use strict;

my ($agent, @commands) = @ARGV;
my %settings = (claude => '/etc/claude-code/managed-settings.d/prismor-sensor.json', codex => '/etc/codex/hooks.json');
my ($hook) = `cat $settings{$agent}` =~ /"command": "(.*?)"/ or die "$agent has no hook\n";
my $session = `cat /proc/sys/kernel/random/uuid` =~ s/\n//r;
my $cwd = readlink '/proc/self/cwd';

sub quoted { '"' . ($_[0] =~ s/([\x00-\x1f"\\])/sprintf '\\u%04x', ord $1/ger) . '"' }

sub hook {
    my ($event, $fields) = @_;
    pipe my $payload, my $writer;
    print $writer qq({"session_id":"$session","cwd":"$cwd","hook_event_name":"$event",$fields});
    close $writer;
    open STDIN, '<&', $payload;
    my $answer = `$hook`;
    die "the hook failed\n" if $?;
    print $answer;
    exit 3 if $answer =~ /"permissionDecision":"deny"/;
}

hook 'SessionStart', '"source":"startup"';
for my $id (0 .. $#commands) {
    my $call = qq("tool_name":"Bash","tool_use_id":"$id","tool_input":{"command":) . quoted($commands[$id]) . '}';
    hook 'PreToolUse', $call;
    my $result = `$commands[$id]`;
    die "failed: $commands[$id]\n" if $?;
    hook 'PostToolUse', "$call,\"tool_response\":" . quoted($result);
}
hook 'SessionEnd', '"reason":"other"';
