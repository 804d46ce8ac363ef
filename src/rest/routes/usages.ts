import { sumUsageByType } from '../../fleet/usage.ts';
import { UsageTotals } from '../../fleet/usage-index.ts';
import { type Call, createJsonReply, type Reply } from '../call.ts';
import { UNKNOWN_TYPE } from '../claim-format.ts';
import { formatUnknownProvider } from '../errors.ts';
import { keyByClass, toAmounts } from '../resources.ts';
import { getUsagesQuerySchema } from '../schemas.ts';

const ALL_TYPES = 'all';

export async function getProviderUsages(call: Call): Promise<Reply> {
  const { record, inventories } = await call.requirePathProvider(`${formatUnknownProvider(call.params.uuid)}: `);
  const usages = keyByClass(record.inventories, ({ resourceClass }) => inventories.get(resourceClass)?.used);
  return createJsonReply({ resource_provider_generation: record.generation, usages }, Date.now());
}

export async function getProjectUsages(call: Call): Promise<Reply> {
  const { project_id: projectId, user_id: userId, consumer_type: type } = call.parseQuery(getUsagesQuerySchema);
  const { consumerTypes } = call.version;
  const fleet = await call.getFleet();
  const totalsByType = new Map<string, UsageTotals>();
  for (const [ownType, { consumerCount, amounts }] of sumUsageByType(fleet, { projectId, userId: userId ?? null })) {
    const typeKey = type === ALL_TYPES || !consumerTypes ? ALL_TYPES : (ownType ?? UNKNOWN_TYPE);
    if ((type ?? typeKey) !== typeKey) continue;
    totalsByType.getOrInsertComputed(typeKey, () => new UsageTotals()).add(consumerCount, [{ resources: amounts }]);
  }
  if (!consumerTypes)
    return createJsonReply({ usages: toAmounts(totalsByType.get(ALL_TYPES)?.amounts ?? []) }, Date.now());
  const byType = Array.from(totalsByType, ([typeKey, { amounts, consumerCount }]) => [
    typeKey,
    { ...toAmounts(amounts), consumer_count: consumerCount },
  ]);
  return createJsonReply({ usages: Object.fromEntries(byType) }, Date.now());
}
