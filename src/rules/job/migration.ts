/**
 * Recognises a Job that is plainly a schema migration or a one-time database set-up, from the Job alone. A word that is
 * missing from these lists costs only an extra run, so add none that could also name a repair.
 */
import { repositoryOf } from './image.js';
import { podLabelsOf, type Container, type Job } from './job.js';
import { HELM_RELEASE, INSTANCE_LABEL } from './names.js';

const DB = '(db|database)';
const SET_UP = '(init|sync|setup|upgrade|update)';
const MIGRATION = `(auto|db)?migrat(e|ions?|or)|schemas?|flyway|liquibase|alembic|${DB} ?${SET_UP}|${SET_UP} ?${DB}`;
const FILLER = `${DB}|${SET_UP}|job|hook|run(ner)?|up|apply|pre|post|before|after|install|(my|postgre)?sql|postgres|mariadb|mongo(db)?`;
/** The last word of a name says what the Job does: `migration-unlock` and `schema-reload` migrate nothing. */
const SAYS_MIGRATION = new RegExp(`\\b(${MIGRATION})(?=( (${MIGRATION}|${FILLER})){0,5} ?$)`);
/** A revision, a version, a time or a hash. */
const NUMBERED = /[-.][a-z]*\d[a-z\d]*/g;
/** Work that is about a migration, or comes with one, and has something to do each time. */
const SAYS_MORE = new RegExp(
  '\\b(back ?up|dump|snapshot|restore|check|test|verif|validat|status|dry|wait|no |skip|rollback|undo|clean|clear|flush|notif|seed' +
    '|await|delete|remove|drop|reset|refresh|reload|repair|publish)',
);

const LAUNCHER = /^((python[\d.]*|php|node|npx|yarn|exec|(bundle|pnpm) exec|(npm|poetry|uv|pipenv|pnpm) run) )+/;
/** After the program's name, with its flags and their values left out. */
const SUBCOMMAND = new RegExp(
  `^(${[
    '(db |database )?migrate( (up|deploy|apply|run|sql|latest))?',
    'migrations? (up|run|bootstrap)',
    'db[ :_-](migrate|upgrade|sync|prepare)',
    'migrate:latest|migration:run|ecto.migrate|doctrine:migrations:migrate',
  ].join('|')})$`,
);
const TOOL = /^(alembic upgrade \S+|liquibase update|sqitch deploy|(goose|dbmate|migrate)( \S+)* up)$/;
const MAX_COMMAND_LENGTH = 4096;

const wordsOf = (text: string): string => text.toLowerCase().replace(/[^a-z]+/g, ' ');
const baseName = (path: string): string => path.slice(path.lastIndexOf('/') + 1);

/** A release or a chart may be called anything, so its name says nothing about the Job. */
function ownName(job: Job, release: string | undefined): string {
  const { name = '', generateName, annotations } = job.metadata;
  const labels = { ...podLabelsOf(job), ...job.metadata.labels };
  const chart = labels['helm.sh/chart']?.replace(/-v?\d+\.\d+.*/, '');
  let rest = generateName || name;
  if (rest === (release ?? annotations?.[HELM_RELEASE])) return '';
  for (const prefix of [release, annotations?.[HELM_RELEASE], labels[INSTANCE_LABEL], chart])
    if (prefix && rest.startsWith(`${prefix}-`)) rest = rest.slice(prefix.length + 1);
  return rest;
}

/** The one command that a container runs, without the shell around it. Undefined for a script of several. */
function commandOf({ image = '', command = [], args = [] }: Container): string | undefined {
  const line = [...(command.length > 0 ? command : [repositoryOf(image)]), ...args].join(' ');
  if (line.length > MAX_COMMAND_LENGTH) return undefined;
  const script = line.replace(/^(\S+ )?(\S*\/)?(ba|a|da)?sh (-[a-z]+ )*-[a-z]*c[a-z]* /, '').replaceAll('\\\n', ' ');
  const steps = script.split(/[\n;]|&&/).filter((step) => !/^\s*($|#|set [-+]|cd \S+\s*$)/.test(step));
  return steps.length === 1 && !/[|&`]|\$\([^A-Z]/.test(steps[0]!) ? steps[0]!.trim() : undefined;
}

function runsMigration(container: Container): boolean {
  const tokens = commandOf(container)?.split(/\s+/) ?? [];
  if (SAYS_MORE.test(wordsOf(tokens.slice(1).join(' ')))) return false;
  // A flag may take no value, and a task such as `assets:precompile` is none.
  const isFlagValue = (index: number): boolean =>
    /^-[^=]*$/.test(tokens[index - 1] ?? '') && !/^(up|[a-z_]+:[a-z_:]+)$/.test(tokens[index]!);
  const words = tokens.filter((token, index) => !token.startsWith('-') && !isFlagValue(index)).map(baseName);
  const line = words.join(' ');
  const [program = '', ...rest] = line.replace(LAUNCHER, '').split(' ');
  if (/^(echo|kubectl|curl|wget)$/.test(program)) return false;
  return (
    TOOL.test([program, ...rest].join(' ')) || SUBCOMMAND.test(rest.join(' ') || (LAUNCHER.test(line) ? program : ''))
  );
}

/**
 * How the Job shows that it is a migration, if it does. The result holds no text of the Job's but a listed word.
 * What follows `series` in its name is noise.
 */
export function migrationEvidence(job: Job, release?: string, series?: string): string | undefined {
  const name = ownName(job, release);
  if (SAYS_MORE.test(wordsOf(name))) return undefined;
  const stem = series && name.includes(series) ? name.slice(0, name.indexOf(series) + series.length) : name;
  const word = SAYS_MIGRATION.exec(wordsOf(stem.replace(NUMBERED, '')))?.[0];
  if (word) return `its name says "${word}"`;
  const containers = job.spec.template.spec?.containers ?? [];
  return containers.length > 0 && containers.every(runsMigration) ? 'it runs only a migration command' : undefined;
}
