import { type Command, InvalidArgumentError } from 'commander';
import { ClientCommand } from '../client/client-command.ts';
import { REQUEST_HELP } from '../client/commands.ts';
import { createEncodingOption } from '../files/options.ts';
import {
  appendLabel,
  appendValue,
  createIntegerParser,
  parseAge,
  parseCount,
  parseDuration,
  parseInstant,
} from '../options.ts';

function addConsumerOptions(command: ClientCommand): ClientCommand {
  return command
    .option('--project <id>', 'its project (default: that of the token, else "default")')
    .option('--user <id>', "its user (default: the caller's name)")
    .option('--type <name>', 'its type, such as INSTANCE')
    .option('--label <key=value>', 'a label; repeatable', appendLabel)
    .option('--zone <name>', 'only in this availability zone')
    .option('--host <name>', 'only on this host')
    .option('--server-group <name>', 'as a member of this server group')
    .option('--service-class <name>', 'under the policies of this service class')
    .option('--max-run <duration>', 'an upper bound on its run time, for backfill', parseDuration)
    .option('--preemptible', 'allow a waiting item to pre-empt it')
    .option('--ttl <duration>', 'make it a hold that expires unless it is confirmed', parseDuration);
}

function addConsumerFilters(command: ClientCommand): ClientCommand {
  return command
    .option('--project <id>', 'only consumers of this project')
    .option('--user <id>', 'only consumers of this user')
    .option('--type <name>', 'only consumers of this type')
    .option('--label <key=value>', 'only consumers with this label; repeatable', appendLabel)
    .option('--host <name>', 'only consumers on this host')
    .option('--queue <name>', 'only consumers that this queue granted')
    .option('--server-group <name>', 'only members of this server group');
}

export function addProviderSelection(command: ClientCommand): ClientCommand {
  return command
    .argument('[hosts...]', 'names, ids or ranges, such as node[01-16]; a device works too')
    .option('--rack <name>', 'the hosts of this rack, or of the aggregate with this name')
    .option('--zone <name>', 'the hosts of this availability zone');
}

function parsePriority(text: string): number {
  if (/^-?\d{1,9}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Expected an integer.');
}

/** Adds the commands for daily operation of a running server. */
export function addOperationCommands(program: Command): void {
  addConsumerOptions(new ClientCommand(program, 'schedule'))
    .description('Select a host for a new consumer, and claim its resources')
    .argument('<id>', 'the id of the consumer')
    .argument('<request>', REQUEST_HELP)
    .option('--dry-run', 'show the placement, and claim nothing')
    .addNote('It exits with 2 if no host, or the quota, has the capacity.')
    .addExample('berth schedule job-1 resources=VCPU:8,MEMORY_MB:32768,PGPU:1 --zone east')
    .setHandler(async () => (await import('./schedule.ts')).scheduleConsumer);

  const enqueue = new ClientCommand(program, 'enqueue')
    .description('Add items to a queue, which grants them as capacity allows')
    .argument('<ids>', 'the ids of the consumers, such as job-1 or worker[1-8]')
    .argument('<request>', REQUEST_HELP)
    .requiredOption('--queue <name>', 'the queue')
    .option('--gang <name>', 'grant all the items together, or none')
    .option('--priority <number>', 'higher is earlier', parsePriority)
    .option('--start-at <time>', 'reserve capacity from this time, in ISO 8601', parseInstant)
    .option('--max-wait <duration>', 'withdraw an item that has waited this long', parseDuration)
    .addExample("berth enqueue 'worker[1-8]' resources=VCPU:8,PGPU:1 --queue training --gang run-7");
  addConsumerOptions(enqueue).setHandler(async () => (await import('./schedule.ts')).enqueueItems);

  new ClientCommand(program, 'release')
    .description('Release consumers, or cancel their waiting items')
    .argument('<ids...>', 'ids or ranges, such as worker[1-8]')
    .option('--generation <number>', 'only if the consumer has this generation', createIntegerParser(0, 2 ** 31 - 1))
    .addExample('berth release job-1')
    .setHandler(async () => (await import('./release.ts')).releaseConsumers);

  addProviderSelection(new ClientCommand(program, 'cordon'))
    .description('Stop new allocations on hosts')
    .option('--reason <text>', 'shown with the cordon')
    .addExample("berth cordon 'node[01-04]' --reason 'firmware upgrade'")
    .setHandler(async () => (await import('./cordon.ts')).cordonProviders);

  addProviderSelection(new ClientCommand(program, 'uncordon'))
    .description('Remove the cordons of hosts')
    .addExample('berth uncordon --rack 7')
    .setHandler(async () => (await import('./cordon.ts')).uncordonProviders);

  addConsumerFilters(new ClientCommand(program, 'consumers'))
    .description('List consumers and their allocations')
    .argument('[ids...]', 'only these; ids or ranges')
    .option('--older-than <duration>', 'only consumers created longer ago, such as 7d', parseAge)
    .option('--newer-than <duration>', 'only consumers created more recently', parseAge)
    .option('--first <count>', 'at most this many', parseCount)
    .addExample('berth consumers --host node-1 --label team=search --older-than 7d')
    .setHandler(async () => (await import('../reports/consumers.ts')).printConsumers);

  new ClientCommand(program, 'queues')
    .description('List the queues, or the waiting items of one')
    .argument('[name]', 'list the items of this queue, with the reason that each waits')
    .option('--project <id>', 'only queues that this project may use, or only its items')
    .option('--waiting', 'only queues that have waiting items')
    .option('--first <count>', 'at most this many (default: all queues, or 100 items)', parseCount)
    .addExample('berth queues training')
    .setHandler(async () => (await import('../reports/queues.ts')).printQueues);

  new ClientCommand(program, 'history')
    .description('Show who changed what, newest first')
    .argument('[name]', 'only changes of the provider, consumer or other record with this name or id')
    .option('--kind <kind>', 'only this kind of record, such as provider, consumer or policy; repeatable', appendValue)
    .option('--actor <name>', 'only changes by this actor')
    .option('--project <id>', 'only records of this project')
    .option('--since <duration>', 'only changes within this time, such as 2h', parseAge)
    .option('--first <count>', 'at most this many (default: 50, or all with --since)', parseCount)
    .addExample('berth history node-1 --since 2h')
    .setHandler(async () => (await import('../reports/history.ts')).printHistory);

  addConsumerFilters(new ClientCommand(program, 'audit'))
    .description("Compare the orchestrator's live consumers with Berth's, to find leaked allocations")
    .argument('<file>', 'one consumer id a line, or a JSON array of ids; - reads standard input')
    .option('--release', 'release the orphans')
    .option('--as-of <time>', "when the list was taken, in ISO 8601 (default: the file's timestamp)", parseInstant)
    .option('--grace <duration>', 'also keep consumers written this long before the list', parseDuration, 600)
    .addOption(createEncodingOption())
    .addNote('It exits with 2 if an orphan remains, or a listed id has no allocations.')
    .addExample(
      'openstack server list --all-projects -f value -c ID > live.txt',
      'berth audit live.txt --type INSTANCE',
    )
    .setHandler(async () => (await import('./audit.ts')).auditConsumers);
}
