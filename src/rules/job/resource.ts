/** Where the API server serves a kind. */
export interface Resource {
  kind: string;
  /** `/api/v1`, or `/apis/<group>/<version>`. */
  root: string;
  plural: string;
}

export const resource = (root: string, kind: string, plural = `${kind.toLowerCase()}s`): Resource => ({
  kind,
  root,
  plural,
});
