import type { Container, Job, PodSpec } from './job.js';

/** Of the main containers of a pod, or of a pod template. */
export const imagesOf = ({ spec }: { spec?: PodSpec }): string[] =>
  (spec?.containers ?? []).map(({ image = '' }) => image);

export function parseImage(image: string): { tag: string | undefined; pinned: boolean } {
  const [name = '', digest] = image.split('@');
  const colon = name.lastIndexOf(':');
  return { tag: colon > name.lastIndexOf('/') ? name.slice(colon + 1) : undefined, pinned: digest !== undefined };
}

/** Without its registry's default, its tag and its digest. */
export function repositoryOf(image: string): string {
  return image
    .replace(/@.*/, '')
    .replace(/:[^:/]*$/, '')
    .replace(/^(index\.)?docker\.io\//, '')
    .replace(/^library\//, '');
}

export function defaultPullPolicy(image: string): string {
  const { tag, pinned } = parseImage(image);
  return tag === 'latest' || (tag === undefined && !pinned) ? 'Always' : 'IfNotPresent';
}

type Pulled = Pick<Container, 'image' | 'imagePullPolicy'>;

const COMMIT = /(^|[-_.])g?(?=[a-f]*\d)[0-9a-f]{7,64}($|[-_.])/;
/** Only suffixes that are known to be fixed, since one that is missing here costs no more than an extra run. */
const FULL_VERSION =
  /^v?\d+\.\d+\.\d+([-_.](\d+|[a-z]{1,5}\.?\d+|alpine\d*|debian|slim|bookworm|bullseye|trixie|ubuntu|distroless|ce|ee))*$/;

/** Whether the content behind the image can change while its name does not. */
function canMove({ image = '', imagePullPolicy }: Pulled): boolean {
  const { tag = 'latest', pinned } = parseImage(image);
  if (pinned || image === '') return false;
  if (tag === 'latest') return true;
  return imagePullPolicy === 'Always' && !COMMIT.test(tag) && (tag.length > 128 || !FULL_VERSION.test(tag));
}

export function movingImageOf({ spec: { template } }: Job): string | undefined {
  const { containers = [], initContainers = [], volumes = [] } = template.spec ?? {};
  const mounted = volumes.map(({ image }): Pulled => ({ image: image?.reference, imagePullPolicy: image?.pullPolicy }));
  // Charts pin helpers that only wait to a tag such as latest-ubuntu. Where it does the work, it is as good as latest.
  const saysLatest = ({ image = '' }: Container): boolean => /:latest-[^/@]*$/.test(image);
  return (containers.find(saysLatest) ?? [...containers, ...initContainers, ...mounted].find(canMove))?.image;
}
