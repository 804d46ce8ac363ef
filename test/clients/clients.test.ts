import { ApolloClient, ApolloLink, gql, HttpLink, InMemoryCache } from '@apollo/client';
import { GraphQLWsLink } from '@apollo/client/link/subscriptions';
import { relayStylePagination } from '@apollo/client/utilities';
import { Client, fetchExchange, subscriptionExchange } from '@urql/core';
import { cacheExchange } from '@urql/exchange-graphcache';
import { relayPagination } from '@urql/exchange-graphcache/extras';
import { createClient } from 'graphql-ws';
import { firstValueFrom } from 'rxjs';
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { getProviderId, useBerth } from '../support/berth.ts';

// Each client is configured as its own manual says, with no code specific to Berth.

const PROVIDERS = gql`
  query Providers($after: String) {
    resourceProviders(first: 2, after: $after) {
      totalCount
      edges { cursor node { id name } }
      pageInfo { hasNextPage hasPreviousPage startCursor endCursor }
    }
  }
`;
const RENAME = gql`
  mutation Rename($id: ID!, $name: String!) {
    updateResourceProvider(input: { id: $id, name: $name }) { provider { id name } }
  }
`;
const PROVIDER_CHANGED = gql`
  subscription ProviderChanged($after: String) {
    providerChanged(after: $after) { action provider { id name } }
  }
`;

const berth = useBerth();
beforeEach(() => berth.syncTrees('cn1..3'));

function getNames({ resourceProviders }: any): string[] {
  return resourceProviders.edges.map(({ node }: any) => node.name);
}

function createTransport() {
  const url = `${berth.url}/graphql`;
  const headers = { authorization: `Bearer ${berth.adminToken}` };
  const socket = createClient({ url: url.replace('http', 'ws'), connectionParams: headers, retryAttempts: 0 });
  onTestFinished(() => socket.dispose());
  return { url, headers, socket, fetchSpy: vi.fn(fetch) };
}

/** Renames cn3 through another client, and returns the cursor before that change. */
async function renameExternally(): Promise<string> {
  const { changeCursor } = await berth.queryData('{ changeCursor }');
  await berth.mutateOrThrow('updateResourceProvider', { id: getProviderId('cn3'), name: 'third' });
  return changeCursor;
}

test('Apollo Client pages, and updates its cache from a mutation and a subscription', async () => {
  const { url, headers, socket, fetchSpy } = createTransport();
  const client = new ApolloClient({
    link: ApolloLink.split(
      ({ operationType }) => operationType === 'subscription',
      new GraphQLWsLink(socket),
      new HttpLink({ uri: url, headers, fetch: fetchSpy }),
    ),
    cache: new InMemoryCache({ typePolicies: { Query: { fields: { resourceProviders: relayStylePagination() } } } }),
  });
  const readProviders = async () => (await client.query<any>({ query: PROVIDERS })).data;

  const { endCursor } = (await readProviders()).resourceProviders.pageInfo;
  await client.watchQuery({ query: PROVIDERS }).fetchMore({ variables: { after: endCursor } });
  expect(getNames(await readProviders())).toEqual(['cn1', 'cn2', 'cn3']);
  expect((await readProviders()).resourceProviders).toMatchObject({ totalCount: 3, pageInfo: { hasNextPage: false } });

  await client.mutate({ mutation: RENAME, variables: { id: getProviderId('cn1'), name: 'first' } });
  const events = client.subscribe<any>({ query: PROVIDER_CHANGED, variables: { after: await renameExternally() } });
  expect((await firstValueFrom(events)).data.providerChanged.action).toBe('UPDATED');
  expect(getNames(await readProviders())).toEqual(['first', 'cn2', 'third']);
  expect(fetchSpy).toHaveBeenCalledTimes(3);
});

test.each(['graphql-ws', 'server-sent events'])(
  'urql pages, and updates its cache from a mutation and a subscription over %s',
  async (transport) => {
    const { url, headers, socket, fetchSpy } = createTransport();
    const usesSocket = transport === 'graphql-ws';
    const socketExchange = subscriptionExchange({
      forwardSubscription: (request) => ({
        subscribe: (sink) => ({ unsubscribe: socket.subscribe({ ...request, query: request.query ?? '' }, sink) }),
      }),
    });
    const client = new Client({
      url,
      fetch: fetchSpy,
      fetchOptions: { headers },
      fetchSubscriptions: !usesSocket,
      exchanges: [
        cacheExchange({
          keys: { UpdateResourceProviderPayload: () => null, ProviderEvent: () => null },
          resolvers: { Query: { resourceProviders: relayPagination() } },
        }),
        fetchExchange,
        ...(usesSocket ? [socketExchange] : []),
      ],
    });
    const readProviders = async (variables = {}) => (await client.query(PROVIDERS, variables)).data;

    const { endCursor } = (await readProviders()).resourceProviders.pageInfo;
    expect(getNames(await readProviders({ after: endCursor }))).toEqual(['cn1', 'cn2', 'cn3']);

    await client.mutation(RENAME, { id: getProviderId('cn1'), name: 'first' });
    const { promise: event, resolve } = Promise.withResolvers<any>();
    const subscription = client.subscription(PROVIDER_CHANGED, { after: await renameExternally() }).subscribe(resolve);
    expect((await event).data.providerChanged.action).toBe('UPDATED');
    subscription.unsubscribe();
    expect(getNames(await readProviders())).toEqual(['first', 'cn2', 'third']);
    expect(fetchSpy).toHaveBeenCalledTimes(usesSocket ? 3 : 4);
  },
);
