import { Command, Option } from 'commander';
import { EXIT_CODES, type ExitCode } from '../exit.ts';
import { parseCount } from '../options.ts';
import { Client, type ClientOptions } from './client.ts';

export const DEFAULT_URL = 'http://127.0.0.1:8778';
export const DEFAULT_TIMEOUT_SECONDS = 120;

type Handler<Options, Args extends unknown[]> = (
  client: Client,
  options: Options,
  ...args: Args
) => Promise<ExitCode> | Promise<void>;

/** A subcommand of `program` that calls a running server. */
export class ClientCommand extends Command {
  constructor(program: Command, name: string) {
    super(name);
    program.addCommand(this);
  }

  addNote(text: string): this {
    return this.addHelpText('after', `\n${text}`);
  }

  addExample(...lines: string[]): this {
    return this.addNote(['Example:', ...lines].join('\n  '));
  }

  /** Adds the connection options, and an action that imports its handler and passes it the arguments. */
  setHandler<Options extends ClientOptions, Args extends unknown[]>(
    importHandler: () => Promise<Handler<Options, Args>>,
  ): void {
    const tokenHelp = 'access token; prefer the variable, because other users can see options';
    this.addOption(new Option('--url <address>', 'the server').env('BERTH_URL').default(DEFAULT_URL))
      .addOption(new Option('--token <token>', tokenHelp).env('BERTH_TOKEN'))
      .option('--timeout <seconds>', 'timeout of each request', parseCount, DEFAULT_TIMEOUT_SECONDS)
      .option('--json', 'print JSON, for programs')
      .action(async () => {
        const options = this.opts<Options>();
        const handler = await importHandler();
        const exitCode = await handler(new Client(options), options, ...(this.processedArgs as Args));
        process.exitCode = exitCode ?? EXIT_CODES.success;
      });
  }
}
