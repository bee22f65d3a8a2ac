# A few programs cannot tell the truth from inside. A stand-in on the PATH has them run outside, as nobody,
# and with only those arguments that are known to read.

# D-Bus takes only a user that has a name.
my $NOBODY = 65534;
my $SYSTEMCTL_VERBS = qr/^(status|show|cat|get-default|is-(active|failed|enabled|system-running)|list-
    (units|unit-files|sockets|timers|jobs|dependencies|automounts|paths))\z/x;

# `flags` and `valued` match the options without and with a value.
my %READERS = (
    systemctl => {
        flags => qr/-[alqh]+|--(all|full|quiet|failed|value|plain|reverse|after|before|show-types|system|version
            |help|with-dependencies|no-(pager|legend|ask-password))/x,
        valued => qr/-[alq]*[tpPno]|--(type|state|property|lines|output|legend|timestamp)/,
        operands => sub { !@_ || $_[0] =~ $SYSTEMCTL_VERBS },
        # For the journal's lines. systemd itself refuses a change to such a user.
        capabilities => [$CAP_DAC_READ_SEARCH],
        connects => 1,
    },
    ss => {
        flags => qr/-[HOnralpoemistudwxST460hV]+|--(no-header|oneline|numeric|resolve|all|listening|processes|options
            |extended|memory|info|summary|tcp|udp|raw|unix|ipv4|ipv6|packet|cgroup|help|version)/x,
        valued => qr/-[fA]|--(family|query|socket)/,
        operands => sub { 1 },
        # To see whose a socket is.
        capabilities => [ $CAP_DAC_READ_SEARCH, $CAP_SYS_PTRACE ],
    },
    mount => { flags => qr/-[lvhV]+/, valued => qr/-t|--types/, operands => sub { !@_ }, capabilities => [] },
    findmnt => {
        flags => qr/-[AabCcDefiJklmnPRrsUuvhV]+|--(all|bytes|df|first-only|fstab|invert|json|kernel|list|noheadings
            |notruncate|pairs|pseudo|raw|real|submounts|uniq|help|version)/x,
        valued => qr/-[AabDfilnRru]*[oOtSTM]|--(output|options|types|source|target|mountpoint)/,
        operands => sub { 1 },
        capabilities => [$CAP_DAC_READ_SEARCH],
    },
);

# The arguments in a form that has one reading, or nothing if they may do more than read.
sub checked_arguments {
    my ($reader, @given) = @_;
    my (@options, @operands);
    while (defined(my $word = shift @given)) {
        if ($word eq '--') {
            push @operands, splice @given;
        } elsif ($word !~ /^-/) {
            push @operands, $word;
        } elsif ($word =~ /^(?:$reader->{flags})\z/) {
            push @options, $word;
        } elsif ($word =~ /^(?:$reader->{valued})\z/) {
            length $given[0] or return;
            push @options, $word . ($word =~ /^--/ ? '=' : '') . shift @given;
        } elsif ($word =~ /^(?=--)(?:$reader->{valued})=|^(?!--)(?:$reader->{valued})./s) {
            push @options, $word;
        } else {
            return;
        }
    }
    $reader->{operands}->(@operands) ? [ @options, '--', @operands ] : ();
}

# Serves the stand-in with this process id, in a process of its own. Its streams are duplicated and never
# opened, so the reader can write only where the stand-in could.
sub run_reader {
    my ($name, $asker, $answer_descriptor) = @_;
    my $process = call(pidfd_open => 0 + $asker, 0);
    is_own($asker) or return;
    my ($answer, $stdout, $stderr) = map { attempt(pidfd_getfd => $process, 0 + $_) } $answer_descriptor, 1, 2;
    $answer = handle_of('>', $answer);
    my (undef, undef, @given) = content_of("/proc/$asker/cmdline") =~ /([^\0]*)\0/g;
    my $arguments = checked_arguments($READERS{$name}, @given);
    $arguments or remark("arguments $name"), return syswrite $answer, "refused\n";
    chdir(readlink("/proc/$asker/cwd") // '/') or chdir '/';
    # Only a zone's name or rule, since TZ can name any file.
    if (my ($zone) = content_of("/proc/$asker/environ") =~ m{(?:\A|\0)TZ=([^\0]*)\0}) {
        my $is_zone = $zone =~ m{\A:?(?:/etc/localtime|(?:/usr/share/zoneinfo/)?(?!:*/)[\w/+:,.<>-]*)\z} && $zone !~ /\.\./;
        if ($is_zone) { $ENV{TZ} = $zone } else { remark('zone') }
    }
    open STDIN, '<', '/dev/null';
    open STDOUT, '>&', $stdout or open STDOUT, '>', '/dev/null';
    open STDERR, '>&', $stderr or open STDERR, '>', '/dev/null';
    my $code = eval {
        limit_resources();
        become($NOBODY, @{ $READERS{$name}{capabilities} });
        filter_system_calls(0) unless $READERS{$name}{connects};
        system { find_program($name) } $name, @$arguments;
        $? >= 0 or die "$!\n";
        $? & 127 ? 128 + ($? & 127) : $? >> 8;
    };
    print STDERR "$name could not be run: $@" unless defined $code;
    syswrite $answer, ($code // 126) . "\n";
}
