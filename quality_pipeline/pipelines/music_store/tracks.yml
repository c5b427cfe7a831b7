description: One row per track that the store sells.
source:
  url: ${MUSIC_STORE_DB:-sqlite:///../../../data/music_store.sqlite}
  table: Track
columns:
  TrackId: {type: integer, required: true, unique: true, min: 1}
  Name: {type: string, required: true, max_length: 200}
  AlbumId: {type: integer, min: 1}
  MediaTypeId: {type: integer, required: true, min: 1}
  GenreId: {type: integer, min: 1}
  Composer: {type: string}
  Milliseconds: {type: integer, required: true, above: 0, max: 21600000}  # six hours
  Bytes: {type: integer, above: 0}
  UnitPrice:
    type: decimal(10,2)
    required: true
    above: 0
    max: 50
