description: One row per track that the store sells.
source:
  url: ${MUSIC_STORE_DB:-sqlite:///../../../data/music_store.sqlite}
  table: Track
columns:
  TrackId: {type: integer, required: true, unique: true}
  Name: {type: string, required: true, max_length: 200}
  AlbumId: {type: integer}
  MediaTypeId: {type: integer, required: true}
  GenreId: {type: integer}
  Composer: {type: string}
  Milliseconds: {type: integer, required: true, above: 0}
  Bytes: {type: integer, above: 0}
  UnitPrice:
    type: decimal(10,2)
    required: true
    above: 0
