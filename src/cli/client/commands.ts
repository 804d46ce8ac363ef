import { type Command, Option } from 'commander';
import { addFileOptions } from '../files/options.ts';
import { parseCount, parseDuration, parseTime } from '../options.ts';
import { ClientCommand } from './client-command.ts';

const APPLY_HELP = `Without --prune, a record or field that the file omits is unchanged. A field that it has is
replaced whole: listing a provider's children deletes its other children, and fails if one is in use.

A fleet in YAML:                             Hosts in CSV:
  providers:                                   name,VCPU,MEMORY_MB,aggregates
    - name: node-[1-4]                         node-[1-4],64,262144,rack-1
      aggregates: [rack-1]
      inventories: { VCPU: 64, MEMORY_MB: 262144 }`;

export const REQUEST_HELP =
  "Placement's query string, or the API's request as JSON; quote it, because the shell interprets &";

const USAGE_GROUPINGS = ['class', 'zone', 'aggregate', 'host', 'project', 'user', 'queue'];

/** Adds the commands that configure and inspect the fleet of a running server. */
export function addFleetCommands(program: Command): void {
  const apply = new ClientCommand(program, 'apply')
    .description('Make providers, aggregates, policies, queues, quotas and server groups match a file')
    .argument('<file>', 'a fleet in YAML or JSON, or a CSV of hosts; - reads standard input')
    .option('--dry-run', 'show the difference, and change nothing')
    .option('--check', 'like --dry-run, but exit with 2 if there is a difference')
    .option('--prune', "delete what the file's sections omit, unless it is in use")
    .option('--yes', 'with --prune, delete without asking')
    .addNote(APPLY_HELP);
  addFileOptions(apply).setHandler(async () => (await import('../apply/apply.ts')).applyFleetFile);

  new ClientCommand(program, 'export')
    .description('Print the configuration of the fleet as a file for "apply"')
    .addNote('It omits allocations, waiting items and tokens: "berth backup" saves everything.')
    .addExample('berth export > fleet.yaml')
    .setHandler(async () => (await import('../apply/export.ts')).exportFleet);

  new ClientCommand(program, 'tree')
    .description('Draw provider trees with usage bars')
    .argument('[providers...]', 'names, ids or ranges; all hosts by default')
    .option('--traits', 'show traits too')
    .addExample('berth tree gpu-1 --traits')
    .setHandler(async () => (await import('../reports/tree.ts')).printTree);

  new ClientCommand(program, 'usage')
    .description('Show capacity and usage, or with --since, resource-hours in a period')
    .addOption(new Option('--by <grouping>', 'how to group usage').choices(USAGE_GROUPINGS).default('class'))
    .option('--since <time>', 'a date in UTC, a time with its offset, or a duration before now', parseTime)
    .option('--until <time>', 'the end of the period, exclusive; now by default', parseTime)
    .option('--bucket <duration>', 'split the period, such as into 1h or 1d', parseDuration)
    .option('--project <id>', "count only this project's consumers")
    .addOption(new Option('--csv', 'print CSV, for spreadsheets').conflicts('json'))
    .addExample('berth usage --by aggregate', 'berth usage --since 2030-01-01 --until 2030-02-01 --by project --csv')
    .setHandler(async () => (await import('../reports/usage.ts')).printUsage);

  new ClientCommand(program, 'candidates')
    .description('List the ways to satisfy a request')
    .argument('<request>', REQUEST_HELP)
    .option('--first <count>', 'at most this many; by default the request\'s "limit", or 20', parseCount)
    .option('--per-tree <count>', 'at most this many from one host', parseCount)
    .addNote('It exits with 2 if there are none.')
    .addExample("berth candidates 'resources1=DISK_GB:50&resources2=DISK_GB:25&group_policy=isolate'")
    .setHandler(async () => (await import('../reports/candidates.ts')).printCandidates);

  new ClientCommand(program, 'explain')
    .description('Show which constraint rules out which hosts')
    .argument('<request>', REQUEST_HELP)
    .option('--project <id>', "under this project's policies and quota")
    .option('--zone <name>', 'in this availability zone')
    .option('--server-group <name>', "as a member of this group of the project's")
    .option('--service-class <name>', 'under the policies of this service class')
    .addNote('It exits with 2 if no host is left.')
    .addExample("berth explain 'resources=VCPU:8,PGPU:1&required=CUSTOM_GPU_H100' --zone east")
    .setHandler(async () => (await import('../reports/explain.ts')).printExplanation);
}
