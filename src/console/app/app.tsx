import { type ReactNode, useEffect } from 'react';
import { useQuery } from 'urql';
import { startMonitor, useMonitorState } from '../api/change-monitor.ts';
import { isUnauthenticated } from '../api/client.ts';
import { SessionDocument } from '../api/generated.ts';
import { CallerContext } from '../api/session.ts';
import { OperationProvider } from '../components/operations.tsx';
import { QueryResult } from '../components/states.tsx';
import { Shell } from './shell.tsx';
import { SignIn } from './sign-in.tsx';

export function App(): ReactNode {
  const [result] = useQuery({ query: SessionDocument });
  const connection = useMonitorState('connection');
  const canMonitor = result.data?.caller.allowedActions.includes('history:read');
  useEffect(() => {
    if (canMonitor) startMonitor();
  }, [canMonitor]);

  if (connection === 'unauthenticated' || isUnauthenticated(result.error)) return <SignIn />;
  return (
    <QueryResult result={result}>
      {({ caller }) => (
        <CallerContext value={caller}>
          <OperationProvider>
            <Shell connection={canMonitor ? connection : 'forbidden'} />
          </OperationProvider>
        </CallerContext>
      )}
    </QueryResult>
  );
}
