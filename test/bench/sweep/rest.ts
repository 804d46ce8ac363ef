import { buildRestClaim } from '../berth.ts';
import { CANDIDATE_APIS } from '../reads.ts';
import { getRackId } from './fleet.ts';
import { SEARCHES } from './queries.ts';
import type { Scenario } from './scenario.ts';

const searchCandidates: Scenario = async ({ client, roundIndex: n, measure }) => {
  for (const [name, query] of Object.entries(SEARCHES)) {
    await measure(`GET /allocation_candidates ${name}`, () => CANDIDATE_APIS.REST(client, query(n), 1000));
  }
};

const callEveryRoute: Scenario = async ({ client, id, roundIndex: n, measure }) => {
  const callRoute = (method: string, route: string, body?: object, { name = 'VCPU', query = '' } = {}) =>
    measure(`${method} ${route}${query && ` by ${query.split('=')[0]}`}`, () =>
      client.callRest(method, `${route.replace(':uuid', id).replace(':name', name)}?${query}`, body),
    );
  const providerRoute = '/resource_providers/:uuid';
  const fetchGeneration = async () => {
    const { generation } = JSON.parse((await client.callRest('GET', `/resource_providers/${id}`)).body.toString());
    return { resource_provider_generation: generation };
  };
  const inventories = { VCPU: { total: 8 } };
  const custom = { name: 'CUSTOM_SWEEP' };
  const claim = buildRestClaim({ providerId: id, amounts: { VCPU: 1 } });

  await callRoute('POST', '/resource_classes', custom);
  for (const noun of ['/resource_classes', '/traits']) {
    await callRoute('GET', noun);
    for (const method of ['PUT', 'GET', 'DELETE']) await callRoute(method, `${noun}/:name`, undefined, custom);
  }
  await callRoute('POST', '/resource_providers', { uuid: id, name: id });
  await callRoute('PUT', providerRoute, { name: `renamed ${id}` });
  await callRoute('POST', `${providerRoute}/inventories`, { resource_class: 'VCPU', total: 4 });
  await callRoute('PUT', `${providerRoute}/inventories/:name`, { ...(await fetchGeneration()), total: 6 });
  await callRoute('PUT', `${providerRoute}/inventories`, { ...(await fetchGeneration()), inventories });
  await callRoute('PUT', `${providerRoute}/traits`, { ...(await fetchGeneration()), traits: ['HW_CPU_X86_AVX2'] });
  await callRoute('PUT', `${providerRoute}/aggregates`, { ...(await fetchGeneration()), aggregates: [getRackId(n)] });
  await callRoute('PUT', '/allocations/:uuid', claim);
  await callRoute('POST', '/allocations', { [id]: { ...claim, consumer_generation: 1 } });
  await callRoute('POST', '/reshaper', {
    inventories: { [id]: { ...(await fetchGeneration()), inventories } },
    allocations: { [id]: { ...claim, consumer_generation: 2 } },
  });
  for (const part of ['', '/inventories', '/inventories/:name', '/traits', '/aggregates', '/usages', '/allocations']) {
    await callRoute('GET', providerRoute + part);
  }
  for (const query of ['', `in_tree=${id}`, `member_of=${getRackId(n)}`, 'required=CUSTOM_RARE']) {
    await callRoute('GET', '/resource_providers', undefined, { query });
  }
  await callRoute('GET', '/usages', undefined, { query: 'project_id=project' });
  for (const method of ['GET', 'DELETE']) await callRoute(method, '/allocations/:uuid');
  for (const part of ['/inventories/:name', '/inventories', '/traits', ''])
    await callRoute('DELETE', providerRoute + part);
  await measure('GET /metrics', () => client.send('GET', '/metrics'));
};

export const REST_SCENARIOS = [searchCandidates, callEveryRoute];
