import pMap from 'p-map';
import { type Client, type ClientOptions, WRITE_CONCURRENCY } from '../client/client.ts';
import type { SelectedProvider } from '../client/remote-fleet.ts';
import { type ProviderSelection, selectProviders } from '../client/select-providers.ts';
import { formatCount, printJson, printLines, runWithProgress } from '../terminal.ts';

export interface CordonOptions extends ClientOptions, ProviderSelection {
  readonly reason?: string;
}

export async function cordonProviders(client: Client, options: CordonOptions, patterns: string[]): Promise<void> {
  const providers = await selectProviders(client, patterns, options);
  const getReason = ({ cordonReason }: SelectedProvider): string => options.reason ?? cordonReason ?? 'Maintenance';
  const changed = await setCordons(client, providers, getReason);
  return printChanges('Cordoned', changed, providers, options);
}

export async function uncordonProviders(client: Client, options: CordonOptions, patterns: string[]): Promise<void> {
  const providers = await selectProviders(client, patterns, options);
  return printChanges('Uncordoned', await setCordons(client, providers, () => null), providers, options);
}

/** Returns the providers that changed. */
export async function setCordons(
  client: Client,
  providers: readonly SelectedProvider[],
  getReason: (provider: SelectedProvider) => string | null,
): Promise<SelectedProvider[]> {
  const changed = providers.filter((provider) => provider.cordonReason !== getReason(provider));
  await runWithProgress('Updating cordons', changed.length, (advance) => {
    const updateProvider = async (provider: SelectedProvider): Promise<void> => {
      await client.mutate('updateResourceProvider', { id: provider.id, cordonReason: getReason(provider) });
      advance(1);
    };
    return pMap(changed, updateProvider, { concurrency: WRITE_CONCURRENCY });
  });
  return changed;
}

function printChanges(
  verb: string,
  changed: readonly SelectedProvider[],
  selected: readonly SelectedProvider[],
  { json }: ClientOptions,
): Promise<void> {
  const changedNames = new Set(changed.map(({ name }) => name));
  const unchanged = selected.map(({ name }) => name).filter((name) => !changedNames.has(name));
  if (json) return printJson({ changed: [...changedNames], unchanged });
  return printLines([
    `${verb} ${formatCount(changed.length, 'provider')}${unchanged.length > 0 ? `; ${unchanged.length} unchanged` : ''}.`,
  ]);
}
