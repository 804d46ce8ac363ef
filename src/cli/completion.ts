import { Argument, Command } from 'commander';

/** Each script passes the words up to the cursor to `berth __complete`, and falls back to file names. */
const SCRIPTS: Readonly<Record<string, string>> = {
  bash: `_berth() {
  local IFS=$'\\n'
  COMPREPLY=($(berth __complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}"))
}
complete -o default -F _berth berth`,
  zsh: `_berth() {
  local -a candidates=(\${(f)"$(berth __complete -- "\${(@)words[2,CURRENT]}")"})
  if (( $#candidates )); then compadd -a candidates; else _files; fi
}
compdef _berth berth`,
  fish: `function __berth_complete
  set -l word (commandline -ct)
  berth __complete -- (commandline -opc)[2..] "$word"
end
complete -c berth -a '(__berth_complete)'`,
};

export function addCompletionCommands(program: Command): void {
  program
    .command('completion')
    .description('Print a script that completes commands and options')
    .addArgument(new Argument('<shell>').choices(Object.keys(SCRIPTS)))
    .addHelpText('after', '\nExample, for ~/.bashrc:\n  source <(berth completion bash)')
    .action((shell: string) => void process.stdout.write(`${SCRIPTS[shell]}\n`));
  const complete = new Command('__complete').argument('[words...]').action((words: string[]) => {
    const matches = listCandidates(program, words.slice(0, -1)).filter((word) => word.startsWith(words.at(-1) ?? ''));
    // Offering options for an empty word would suppress the shell's completion of file names.
    const shown = matches.filter((word) => !word.startsWith('-') || words.at(-1)?.startsWith('-'));
    process.stdout.write(shown.map((word) => `${word}\n`).join(''));
  });
  program.addCommand(complete, { hidden: true });
}

/** The words that may follow `previousWords`. */
function listCandidates(command: Command, previousWords: readonly string[]): readonly string[] {
  const help = command.createHelp();
  const subcommands = help.visibleCommands(command);
  const subcommand = subcommands.find((other) => other.name() === previousWords[0]);
  if (subcommand) return listCandidates(subcommand, previousWords.slice(1));
  const pendingOption = command.options.find(({ long, required }) => required && long === previousWords.at(-1));
  if (pendingOption) return pendingOption.argChoices ?? [];
  return [
    ...subcommands.map((other) => other.name()),
    ...((previousWords.length === 0 && command.registeredArguments[0]?.argChoices) || []),
    ...help.visibleOptions(command).flatMap(({ long }) => long ?? []),
  ];
}
