import { Braces, LogOut, type LucideIcon, Moon, Sun } from 'lucide-react';
import { type ReactNode, use, useEffect, useRef } from 'react';
import { Link, useLocation } from 'wouter';
import type { MonitorState } from '../api/change-monitor.ts';
import { GRAPHQL_PATH } from '../api/client.ts';
import { CallerContext, usePermissions } from '../api/session.ts';
import { readToken, replaceToken } from '../api/token.ts';
import { Page } from '../components/page.tsx';
import { EmptyState } from '../components/states.tsx';
import { setTheme, useTheme } from '../utils/theme.ts';
import logoUrl from './logo.svg';
import { ROUTES } from './routes.ts';

type Connection = Exclude<MonitorState['connection'], 'unauthenticated'> | 'forbidden';

const CONNECTION_LABELS: Record<Connection, string> = {
  connecting: 'Connecting',
  live: 'Live',
  disconnected: 'Disconnected',
  forbidden: 'Not live',
};

function CurrentView({ path }: { path: string }): ReactNode {
  const isAllowed = usePermissions();
  const route = ROUTES.find((candidate) => candidate.path === path);
  if (route && isAllowed(route.action)) return <route.View />;
  return (
    <Page title={route ? 'Not permitted' : 'Not found'}>
      <EmptyState>{route ? `This view needs the right ${route.action}.` : 'No view has this URL.'}</EmptyState>
    </Page>
  );
}

function IconButton({ label, Icon, onClick }: { label: string; Icon: LucideIcon; onClick: () => void }): ReactNode {
  return (
    <button type="button" className="icon" aria-label={label} title={label} onClick={onClick}>
      <Icon />
    </button>
  );
}

function Account(): ReactNode {
  const { name, roles, projectId } = use(CallerContext);
  const otherTheme = useTheme() === 'dark' ? 'light' : 'dark';
  return (
    <div className="account">
      <p title={name}>
        <strong>{projectId ?? 'All projects'}</strong>
        <span className="muted">{roles.join(', ')}</span>
      </p>
      <a className="button icon" href={GRAPHQL_PATH} aria-label="GraphiQL" title="GraphiQL">
        <Braces />
      </a>
      <IconButton
        label={`Use the ${otherTheme} theme`}
        Icon={otherTheme === 'dark' ? Moon : Sun}
        onClick={() => setTheme(otherTheme)}
      />
      {readToken() && <IconButton label="Sign out" Icon={LogOut} onClick={() => replaceToken(null)} />}
    </div>
  );
}

export function Shell({ connection }: { connection: Connection }): ReactNode {
  const isAllowed = usePermissions();
  const [path] = useLocation();
  const main = useRef<HTMLElement>(null);
  const previousPath = useRef(path);
  // Client-side navigation resets neither the focus nor the scroll position.
  useEffect(() => {
    if (previousPath.current === path) return;
    previousPath.current = path;
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [path]);

  const sectionPath = `/${path.split('/')[1]}`;
  return (
    <div className="shell">
      <header className="sidebar">
        <a className="button skip-link" href="#main">
          Skip to content
        </a>
        <div className="brand">
          <img src={logoUrl} alt="" width={24} height={24} />
          Berth
          <output className={`connection ${connection}`}>{CONNECTION_LABELS[connection]}</output>
        </div>
        <nav aria-label="Views">
          {ROUTES.map(
            ({ path, action, link }) =>
              link &&
              isAllowed(action) && (
                <Link key={path} href={path} aria-current={path === sectionPath ? 'page' : undefined}>
                  <link.Icon />
                  {link.label}
                </Link>
              ),
          )}
        </nav>
        <Account />
      </header>
      <main id="main" ref={main} tabIndex={-1}>
        <CurrentView path={path} />
        {connection === 'disconnected' && (
          <p role="alert" className="disconnected-banner">
            Disconnected from the server. The data may be stale. Reconnecting…
          </p>
        )}
      </main>
    </div>
  );
}
