import type { Client, ClientOptions } from '../client/client.ts';
import { EXIT_CODES, type ExitCode } from '../exit.ts';
import { formatTable, printResult } from '../terminal.ts';

interface FailureImpact {
  readonly name: string;
  readonly consumerCount: number;
  readonly unplacedCount: number;
}

const QUERY = `query ($domain: String, $first: Int) {
  impacts: failureImpact(domain: $domain, first: $first) { name consumerCount unplacedCount }
}`;

export async function printFailureImpact(
  client: Client,
  { first, json }: ClientOptions & { readonly first: number },
  domain: string,
): Promise<ExitCode> {
  const { impacts } = await client.query<{ impacts: FailureImpact[] }>(QUERY, { domain, first });
  const isTolerant = impacts.every(({ unplacedCount }) => unplacedCount === 0);
  const rows = impacts.map(({ name, consumerCount, unplacedCount }) => [name, consumerCount, unplacedCount]);
  const summary = `${isTolerant ? 'No' : 'At least one'} single ${domain} failure would leave a consumer unplaced.`;
  await printResult({ json }, impacts, () => [
    formatTable([domain.toUpperCase(), 'CONSUMERS', 'UNPLACED'], rows),
    summary,
  ]);
  return isTolerant ? EXIT_CODES.success : EXIT_CODES.negativeResult;
}
