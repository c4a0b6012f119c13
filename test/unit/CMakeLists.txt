add_subdirectory(mock_cuda)
