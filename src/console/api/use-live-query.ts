import { useEffect, useRef, useSyncExternalStore } from 'react';
import { type AnyVariables, type UseQueryArgs, type UseQueryState, useQuery } from 'urql';
import { useMonitorState } from './change-monitor.ts';

/** After a query that took t ms, the next run waits this many times t. It bounds the load that one page causes. */
const IDLE_TIME_FACTOR = 4;

function subscribeToVisibility(listener: () => void): () => void {
  document.addEventListener('visibilitychange', listener);
  return () => document.removeEventListener('visibilitychange', listener);
}

/** `useQuery` that runs again after each change, unless the tab is hidden. The previous data stays until the reply. */
export function useLiveQuery<Data, Variables extends AnyVariables>(
  args: UseQueryArgs<Variables, Data>,
): UseQueryState<Data, Variables> {
  const [result, executeQuery] = useQuery(args);
  const revision = useMonitorState('revision');
  const isHidden = useSyncExternalStore(subscribeToVisibility, () => document.hidden);
  const fetchedRevision = useRef(revision);
  const nextRunAt = useRef(0);
  const { fetching } = result;

  useEffect(() => {
    if (!fetching) return;
    const startedAt = performance.now();
    return () => {
      nextRunAt.current = performance.now() + IDLE_TIME_FACTOR * (performance.now() - startedAt);
    };
  }, [fetching]);

  useEffect(() => {
    if (args.pause || fetching || isHidden || fetchedRevision.current === revision) return;
    const timer = setTimeout(() => {
      fetchedRevision.current = revision;
      executeQuery();
    }, nextRunAt.current - performance.now());
    return () => clearTimeout(timer);
  }, [args.pause, fetching, isHidden, revision, executeQuery]);

  // urql drops the data when a run fails. During an outage the page keeps the last reply to the same variables.
  const lastSuccess = useRef(result);
  if (result.data && !fetching) lastSuccess.current = result;
  const isOutage = result.error?.networkError && lastSuccess.current.operation?.key === result.operation?.key;
  return isOutage && lastSuccess.current.data ? lastSuccess.current : result;
}
