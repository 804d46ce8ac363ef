import { type Command, Option } from 'commander';
import { ClientCommand } from '../client/client-command.ts';
import { addProviderSelection } from '../operations/commands.ts';
import { createIntegerParser, parseCount } from '../options.ts';

const EXECUTE_HELP = `A shell runs the --execute command once for each move, with BERTH_CONSUMER_ID, BERTH_SOURCE_HOST,
BERTH_DESTINATION_HOST and more in its environment. Exit status 0 finishes the move, and any other aborts it.
After an interruption, run the same command line again.`;

function addExecutionOptions(command: ClientCommand): ClientCommand {
  return command
    .option('--execute <command>', 'execute the plan, with this shell command performing each move')
    .option('--concurrency <count>', 'how many commands run at once', createIntegerParser(1, 999), 4)
    .option('--time-limit-ms <number>', 'how long the server may search for a plan', parseCount, 1000)
    .addNote(EXECUTE_HELP);
}

export function addMoveCommands(program: Command): void {
  addExecutionOptions(addProviderSelection(new ClientCommand(program, 'drain')))
    .description('Cordon hosts, and plan or execute the moves that empty them')
    .option('--reason <text>', 'shown with the cordon')
    .addOption(new Option('--dry-run', 'print the plan, and do not cordon').conflicts('execute'))
    .addNote('It exits with 2 if a consumer cannot move.')
    .addExample(`berth drain node-1 --execute 'migrate-vm "$BERTH_CONSUMER_ID" "$BERTH_DESTINATION_HOST"'`)
    .setHandler(async () => (await import('./drain.ts')).drainProviders);

  const rebalance = new ClientCommand(program, 'rebalance')
    .description('Plan or execute the moves that best improve one objective')
    .option('--defragment-for <request>', 'maximise the number of copies of this request that fit')
    .option('--consolidate', 'minimise the number of hosts in use')
    .option('--balance <classes>', 'minimise the highest utilisation in these comma-separated classes')
    .option('--zone <name>', 'only the hosts of this availability zone')
    .option('--rack <name>', 'only the hosts of this rack, or of the aggregate with this name')
    .option('--max-moves <count>', 'at most this many moves', parseCount, 50);
  addExecutionOptions(rebalance)
    .addExample('berth rebalance --defragment-for resources=VCPU:64,MEMORY_MB:262144 --max-moves 20')
    .setHandler(async () => (await import('./rebalance.ts')).rebalanceFleet);

  new ClientCommand(program, 'failure-impact')
    .description('Show the consumers that could not be placed again if a host, zone or rack failed')
    .argument('[domain]', 'host, zone, or a key of aggregate metadata such as rack', 'host')
    .option('--first <count>', 'the worst this many', parseCount, 10)
    .addNote('It exits with 2 if any failure would leave a consumer without a host.')
    .addExample('berth failure-impact rack')
    .setHandler(async () => (await import('./failure-impact.ts')).printFailureImpact);
}
